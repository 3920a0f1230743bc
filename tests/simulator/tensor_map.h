#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "numbers.h"

namespace sim {

/// The simulator's reading of a CUtensorMap's 128 opaque bytes. All zeros is a blank one. Axis 0 is the innermost.
struct TensorMap {
  uint64_t base;
  std::array<uint64_t, 4> strides;      ///< in bytes, of axes 1 and up
  std::array<uint32_t, 5> lastIndices;  ///< each extent less one, as hardware keeps it: an extent of 0 wraps round
  std::array<uint32_t, 5> box;
  std::array<uint8_t, 5> elementStrides;
  uint8_t lastAxis;
  uint8_t elementType;  ///< a CUtensorMapDataType
  uint8_t interleave;
  uint8_t swizzle;  ///< 0 for none, then 32, 64 and 128 bytes
  uint8_t fillsWithNan;

  Type type() const;
  uint32_t boxBytes() const;
  /// Faults on whatever cuTensorMapEncodeTiled refuses.
  void validate() const;
};
static_assert(sizeof(TensorMap) <= 128);

/// Where one element of a box lies on each side.
struct BoxElement {
  uint32_t shared;
  uint64_t global;  ///< 0 when it is out of bounds
};

std::vector<BoxElement> boxElements(const TensorMap& map, const std::array<int32_t, 5>& corner, uint32_t shared);

/// How many bulk loads there have been, for tests of code that has another way too.
inline int bulkLoadCount = 0;

/// Exchanges the 16-byte pieces of each `width`-byte row, by the bits of the address from 128 up.
inline uint32_t swizzled(uint32_t address, uint32_t width) { return address ^ ((address >> 7) % (width / 16) << 4); }

}  // namespace sim
