#include "eval/tile.h"

#include <algorithm>

#include "ir/element.h"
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

/// Sums in `Wide`, which holds every operand exactly, and rounds or wraps once at the end.
template <typename Wide, typename Decode, typename Encode>
Tile multiplyAs(const ir::Function& fn, const ir::Op& dot, const Tiles& tiles, Decode decode, Encode encode) {
  const auto widen = [&](ir::ValueId value) {
    std::vector<Wide> wide;
    const DType type = fn.dtype(value);
    for (const uint64_t bits : tiles[value]) wide.push_back(decode(type, bits));
    return wide;
  };
  const std::vector<Wide> a = widen(dot.operands[0]);
  const std::vector<Wide> b = widen(dot.operands[1]);
  std::vector<Wide> c = widen(dot.operands[2]);
  const ir::Type& type = fn.type(dot.result());
  const int64_t rows = type.shape[type.rank() - 2];
  const int64_t columns = type.shape.back();
  const int64_t depth = fn.shape(dot.operands[0]).back();
  for (int64_t row = 0; row * columns < c.size(); ++row) {
    for (int64_t k = 0; k < depth; ++k) {
      const Wide factor = a[row * depth + k];
      const int64_t start = (row / rows * depth + k) * columns;
      for (int64_t column = 0; column < columns; ++column) c[row * columns + column] += factor * b[start + column];
    }
  }
  Tile result;
  for (const Wide sum : c) result.push_back(encode(type.dtype, sum));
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

Tile view(const Tile& tile, const ir::Shape& from, const ir::Shape& to, const std::vector<int>& axes) {
  std::vector<int64_t> strides(to.size());
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0; stride *= from[axis]) {
    if (from[axis] > 1) strides[axes[axis]] = stride;
  }
  const std::vector<int64_t> positions = stridedPositions(to, strides);
  Tile result(positions.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = tile[positions[i]];
  return result;
}

void rearrange(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const Tile& first = tiles[op.operands[0]];
  const ir::Shape& from = fn.shape(op.operands[0]);
  const ir::Shape& to = fn.shape(op.result());
  Tile& result = tiles[op.result()];
  switch (op.kind) {
    case OpKind::View: result = view(first, from, to, op.attributes.axes); break;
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

void multiply(const ir::Function& fn, const ir::Op& dot, Tiles& tiles) {
  const auto encodeFloat = [](DType type, double sum) { return ir::encodeFloat(type, sum); };
  tiles[dot.result()] = isFloat(fn.dtype(dot.result()))
                            ? multiplyAs<double>(fn, dot, tiles, ir::decodeFloat, encodeFloat)
                            : multiplyAs<uint64_t>(fn, dot, tiles, ir::decodeInteger, ir::encodeInteger);
}

}  // namespace despina::eval
