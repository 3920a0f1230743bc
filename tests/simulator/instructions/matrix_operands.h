#pragma once

#include <array>
#include <cmath>

#include "fault.h"
#include "tensor_map.h"
#include "warp.h"

// What the generations of tensor-core instructions have in common.

namespace sim {

inline bool convergeWhole(Warp& warp, Mask active) {
  if (warp.liveLanes() != kAllLanes) fail("all 32 lanes must execute a matrix instruction");
  return warp.converge(active);
}

inline constexpr Type kE2M1{Kind::Bits, 4};

inline double decodeScale(uint8_t bits, bool isE4M3) {
  if (isE4M3) return decodeFloat(bits & 0x7f, Kind::E4M3);
  return bits == 255 ? NAN : std::ldexp(1, bits - 127);
}

inline double decodeElement(uint64_t bits, Type type) {
  constexpr std::array<double, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  if (type.bits == kE2M1.bits) return (bits & 8) != 0 ? -kMagnitudes[bits & 7] : kMagnitudes[bits & 7];
  return type.isFloat() ? decodeFloat(bits, type.kind) : static_cast<double>(static_cast<int64_t>(extend(bits, type)));
}

/// A matrix descriptor: how to find an operand among 8-row core matrices in shared memory.
class Descriptor {
 public:
  explicit Descriptor(uint64_t bits)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        width_(std::array{16, 128, 64, 32}[bits >> 62]) {
    if ((bits >> 49 & 7) != 0) fail("a descriptor's base offset is not simulated");
  }

  /// The piece that starts `byte` bytes along the contiguous axis, in row `row` of the other.
  uint32_t address(uint32_t row, uint32_t byte, bool transposed) const {
    const bool exchanged = transposed && width_ == 16;
    const uint32_t groupStep = exchanged ? leading_ : stride_;
    const uint32_t widthStep = exchanged ? stride_ : leading_;
    return swizzled(start_ + (row / 8 * groupStep) + (row % 8 * width_) + (byte / width_ * widthStep) + (byte % width_),
                    width_);
  }

 private:
  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3fff) << 4; }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t width_;
};

}  // namespace sim
