#pragma once

#include <vector>

#include "eval/tile.h"

namespace despina::eval {

/// One live element of an access.
struct Lane {
  int64_t position;  ///< in the tile
  uint64_t address;
};

uint64_t readElement(uint64_t address, DType type);

/// The live elements of a memory operation, plain or with a box, in row-major order. Nothing is touched, so a checker
/// can look at them first.
std::vector<Lane> liveLanes(const ir::Function& fn, const ir::Op& op, const Tiles& tiles);

/// Carries the operation out on those elements.
void access(const ir::Function& fn, const ir::Op& op, const std::vector<Lane>& lanes, Tiles& tiles);

}  // namespace despina::eval
