#pragma once

#include "eval/tile.h"

namespace despina::eval {

/// Runs an element-wise operation on tiles of any one length. Throws Error for a `math` function that nobody knows.
void computeElements(const ir::Function& fn, const ir::Op& op, Tiles& tiles);

/// Combines neighbours in pairs, then pairs of pairs, which keeps a long sum of floats accurate.
void reduce(const ir::Function& fn, const ir::Op& op, Tiles& tiles);

/// Brent and Kung's way: up a tree of pairs, and down again to fill in the prefixes between.
void scan(const ir::Function& fn, const ir::Op& op, Tiles& tiles);

void histogram(const ir::Function& fn, const ir::Op& op, Tiles& tiles);

}  // namespace despina::eval
