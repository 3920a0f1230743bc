#pragma once

#include <cstdint>
#include <vector>

#include "eval/eval.h"

namespace despina::eval {

/// A shape seen from one axis: `outer` runs of `length` steps, each of `inner` elements.
struct AxisSplit {
  AxisSplit(const ir::Shape& shape, int axis);

  int64_t position(int64_t run, int64_t step, int64_t element) const { return (run * length + step) * inner + element; }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// For each element of `shape` in row-major order, the sum of its index times `strides`.
std::vector<int64_t> stridedPositions(const ir::Shape& shape, const std::vector<int64_t>& strides);

/// The elements at even positions, or at odd ones if `first` is 1.
void everyOther(const Tile& tile, size_t first, Tile& half);

/// What `view` does.
void view(const Tile& tile, const ir::Shape& from, const ir::Shape& to, const std::vector<int>& axes, Tile& result);

/// Runs an operation of the `Shape` family.
void rearrange(const ir::Function& fn, const ir::Op& op, Tiles& tiles);

}  // namespace despina::eval
