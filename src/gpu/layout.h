#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "gpu/target.h"
#include "ir/type.h"

// On the GPU every size is a power of two, so an element's row-major index is just its coordinates' bits side by side.
// Everything about where elements live is then a linear map over GF(2): a list that says what each input bit
// contributes, the contributions being XORed together.
//
// Take a [16, 8] tile, whose index has the bits r3 r2 r1 r0 c2 c1 c0. A tensor core keeps it in one warp as
//
//     registers {c0, r3}      lanes {c1, c2, r0, r1, r2}
//
// so register 3 (binary 11) of lane 6 (binary 00110) holds the element c0 ^ r3 ^ c2 ^ r0: row 9, column 5. A lane or
// warp bit that contributes 0 means that those threads hold copies. Reshaping leaves the index alone and costs nothing;
// transposing and broadcasting only rename bits; a swizzle in shared memory is an index bit that sets two address bits.

namespace despina::gpu {

/// The widest access of one thread.
inline constexpr int kVectorBytes = 16;
/// Global memory is moved in sectors, and cached in lines.
inline constexpr int kSectorBytes = 32;
inline constexpr int kCacheLineBytes = 128;
/// Shared memory serves one word from each of its 32 banks in a cycle.
inline constexpr int kBankRowBytes = 128;
/// The narrowest that `cp.async` can copy.
inline constexpr int kLeastCopyBytes = 4;

constexpr int log2(int64_t powerOfTwo) { return std::countr_zero(static_cast<uint64_t>(powerOfTwo)); }

/// What each input bit contributes, lowest first.
using Bits = std::vector<uint32_t>;

uint32_t combine(const Bits& bits, uint32_t input);
/// All that the bits can contribute, ORed together.
uint32_t span(const Bits& bits);
/// The position of `bit` in `bits`, or -1.
int position(const Bits& bits, uint32_t bit);
Bits operator+(Bits left, const Bits& right);

/// The index bits that make up the coordinate along `axis`, lowest first.
Bits axisBits(const ir::Shape& shape, int axis);
int coordinate(const ir::Shape& shape, int axis, uint32_t index);

/// A linear map from a tile's index to another index, or to a byte offset.
struct IndexMap {
  Bits bits;

  uint32_t operator()(uint32_t index) const { return combine(bits, index); }
  Bits operator()(Bits indices) const;

  /// From an index in the result of a `view` to the index in its operand.
  static IndexMap ofView(const ir::Shape& result, const ir::Shape& operand, const std::vector<int>& axes);
  /// The same for an operand that is a scalar, or has the result's rank.
  static IndexMap ofBroadcast(const ir::Shape& result, const ir::Shape& operand);
  /// From an index in a tile to the index in what is left when `axis` is reduced away.
  static IndexMap ofReduction(const ir::Shape& shape, int axis);
  /// For a map that only permutes bits.
  IndexMap inverse() const;
};

/// Which thread holds which elements of a tile. Each index bit appears exactly once, and no register bit is 0.
struct Layout {
  Bits registers;
  Bits lanes;
  Bits warps;

  /// Every thread holds the one element.
  static Layout scalar(ThreadShape threads) { return {{}, Bits(log2(threads.lanes)), Bits(log2(threads.warps))}; }
  /// Hands out `order`, the index bits from fastest to slowest, to a vector of registers, the lanes, the warps, and
  /// then further registers.
  static Layout blocked(const Bits& order, int vector, ThreadShape threads);

  ThreadShape threads() const { return {1 << lanes.size(), 1 << warps.size()}; }
  int registerCount() const { return 1 << registers.size(); }
  /// The index of a register's element, without the thread's share.
  uint32_t indexOf(int reg) const { return combine(registers, reg); }
  /// The register whose element agrees with `index` on the register bits.
  int registerAt(uint32_t index) const;
  bool hasCopies() const { return position(lanes, 0) >= 0 || position(warps, 0) >= 0; }
  /// Whether the two differ at most in the order of registers.
  bool hasSameThreads(const Layout& other) const { return lanes == other.lanes && warps == other.warps; }

  /// The layout in which each thread holds the images of its elements.
  Layout through(const IndexMap& map) const;
  /// With these of its register bits moved to the front.
  Layout leading(const Bits& first) const;
  /// With the register bits in `mask` left out: the layout of a part of the tile.
  Layout without(uint32_t mask) const;

  bool operator==(const Layout&) const = default;
};

/// A tile in shared memory as the tensor cores and TMA want it: cut along its contiguous axis into panels
/// of at most 128 bytes a row, with each row's 16-byte chunks permuted so that columns too spread over all banks.
struct Panels {
  ir::Shape shape;
  int innerAxis = 0;
  int elementBytes = 0;
  /// The rest is for a tile that only threads read and write. These bits of the inner axis come first.
  Bits vector;
  /// Whether the chunks are permuted by the next three bits of the row too, since lanes write rows that are eight
  /// apart.
  bool isWrittenAcross = false;

  bool operator==(const Panels&) const = default;

  int bytes() const { return static_cast<int>(ir::elementCount(shape)) * elementBytes; }
  int rowBytes() const;
  int rowCount() const { return static_cast<int>(ir::elementCount(shape) / shape[innerAxis]); }
  /// Over all panels.
  int totalRows() const { return bytes() / rowBytes(); }
  /// From index to byte offset, before and after the permutation. The buffer must be aligned to `kAlignment`.
  IndexMap plainOffsets() const;
  IndexMap offsets() const;

  static constexpr int kAlignment = 1024;
};

}  // namespace despina::gpu
