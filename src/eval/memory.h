#pragma once

#include <bit>
#include <cstring>
#include <vector>

#include "eval/tile.h"

namespace despina::eval {

/// One live element of an access.
struct Lane {
  int64_t position;  ///< in the tile
  uint64_t address;
};

using Lanes = std::vector<Lane>;

static_assert(std::endian::native == std::endian::little, "an element is the first bytes of its bit pattern");

template <typename Bits>
Bits readAs(uint64_t address) {
  Bits bits;
  std::memcpy(&bits, std::bit_cast<const void*>(address), sizeof bits);
  return bits;
}

inline uint64_t readElement(uint64_t address, int size) {
  if (size == 8) return readAs<uint64_t>(address);
  if (size == 4) return readAs<uint32_t>(address);
  return size == 2 ? readAs<uint16_t>(address) : readAs<uint8_t>(address);
}

/// The live elements of a memory operation, plain or with a box, in row-major order. Nothing is touched, so a checker
/// can look at them first.
void findLiveLanes(const ir::Function& fn, const ir::Op& op, const Tiles& tiles, Lanes& lanes);

/// Carries the operation out on those elements. False if memory is surely as it was.
bool access(const ir::Function& fn, const ir::Op& op, const Lanes& lanes, Tiles& tiles);

}  // namespace despina::eval
