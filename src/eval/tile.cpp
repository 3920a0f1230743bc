#include "eval/tile.h"

#include <algorithm>

#include "ir/cases.h"
#include "support/check.h"

namespace despina::eval {
namespace {

using ir::OpKind;

Tile interleave(const Tile& left, const Tile& right) {
  Tile joined;
  for (size_t i = 0; i < left.size(); ++i) joined.insert(joined.end(), {left[i], right[i]});
  return joined;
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

void everyOther(const Tile& tile, size_t first, Tile& half) {
  half.resize(tile.size() / 2);
  for (size_t i = 0; i < half.size(); ++i) half[i] = tile[2 * i + first];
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
  // Across the grain, a few columns at a time, so that each cache line of the source is used up while it is near.
  const int64_t band = step > 1 ? 8 : length;
  const std::vector<int64_t> starts = stridedPositions({to.begin(), to.end() - 1}, strides);
  for (int64_t left = 0; left < length; left += band) {
    const int64_t width = std::min(band, length - left);
    for (size_t number = 0; number < starts.size(); ++number) {
      const uint64_t* source = &tile[starts[number] + left * step];
      uint64_t* row = &result[number * length + left];
      if (step == 0) std::fill_n(row, width, *source);
      if (step == 1) std::copy_n(source, width, row);
      for (int64_t i = 0; step > 1 && i < width; ++i) row[i] = source[i * step];
    }
  }
}

void rearrange(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const Tile& first = tiles[op.operands[0]];
  const ir::Shape& from = fn.shape(op.operands[0]);
  const ir::Shape& to = fn.shape(op.result());
  Tile& result = tiles[op.result()];
  switch (op.kind) {
    case OpKind::View: view(first, from, to, op.axes(), result); break;
    case OpKind::Reshape: result = first; break;
    case OpKind::Join: result = interleave(first, tiles[op.operands[1]]); break;
    case OpKind::Split:
      everyOther(first, 0, result);
      everyOther(first, 1, tiles[op.results[1]]);
      break;
    case OpKind::Gather: result = gather(first, {from, op.axis()}, tiles[op.operands[1]], {to, op.axis()}); break;
    case DESPINA_ALL_BUT(Shape): internalError("not a shape operation");
  }
}

}  // namespace despina::eval
