#include "eval/tile.h"

#include <algorithm>

#include "support/check.h"

namespace despina::eval {
namespace {

using ir::OpKind;

Tile interleave(const Tile& left, const Tile& right) {
  Tile joined;
  for (size_t i = 0; i < left.size(); ++i) joined.insert(joined.end(), {left[i], right[i]});
  return joined;
}

Tile everyOther(const Tile& tile, size_t first) {
  Tile half;
  for (size_t i = first; i < tile.size(); i += 2) half.push_back(tile[i]);
  return half;
}

Tile gather(const Tile& source, const AxisSplit& from, const Tile& indices, const AxisSplit& to) {
  Tile result(indices.size());
  for (int64_t i = 0; i < result.size(); ++i) {
    const auto step = static_cast<int64_t>(std::min<uint64_t>(indices[i], from.length - 1));
    result[i] = source[from.position(i / (to.length * to.inner), step, i % to.inner)];
  }
  return result;
}

}  // namespace

AxisSplit::AxisSplit(const ir::Shape& shape, int axis) : length(shape[axis]) {
  for (int i = 0; i < axis; ++i) outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) inner *= shape[i];
}

std::vector<int64_t> stridedPositions(const ir::Shape& shape, const std::vector<int64_t>& strides) {
  std::vector<int64_t> positions(ir::elementCount(shape));
  int64_t done = 1;
  for (size_t axis = shape.size(); axis-- > 0; done *= shape[axis]) {
    // Unsigned, since a box's stride may be wild where nothing is live.
    const auto stride = static_cast<uint64_t>(strides[axis]);
    for (int64_t i = done; i < done * shape[axis]; ++i)
      positions[i] = static_cast<int64_t>(positions[i - done] + stride);
  }
  return positions;
}

void view(const Tile& tile, const ir::Shape& from, const ir::Shape& to, const std::vector<int>& axes, Tile& result) {
  result.resize(ir::elementCount(to));
  if (tile.size() == 1) return std::fill(result.begin(), result.end(), tile[0]);
  std::vector<int64_t> strides(to.size());
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0; stride *= from[axis]) {
    if (from[axis] > 1) strides[axes[axis]] = stride;
  }
  const int64_t length = to.back();
  const int64_t step = strides.back();
  uint64_t* row = result.data();
  for (const int64_t start : stridedPositions({to.begin(), to.end() - 1}, strides)) {
    const uint64_t* source = &tile[start];
    if (step == 0) std::fill_n(row, length, *source);
    if (step == 1) std::copy_n(source, length, row);
    for (int64_t i = 0; step > 1 && i < length; ++i) row[i] = source[i * step];
    row += length;
  }
}

void rearrange(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const Tile& first = tiles[op.operands[0]];
  const ir::Shape& from = fn.shape(op.operands[0]);
  const ir::Shape& to = fn.shape(op.result());
  Tile& result = tiles[op.result()];
  switch (op.kind) {
    case OpKind::View: view(first, from, to, op.attributes.axes, result); break;
    case OpKind::Reshape: result = first; break;
    case OpKind::Join: result = interleave(first, tiles[op.operands[1]]); break;
    case OpKind::Split:
      result = everyOther(first, 0);
      tiles[op.results[1]] = everyOther(first, 1);
      break;
    case OpKind::Gather:
      result = gather(first, {from, op.attributes.axis}, tiles[op.operands[1]], {to, op.attributes.axis});
      break;
    default: internalError("not a shape operation");
  }
}

}  // namespace despina::eval
