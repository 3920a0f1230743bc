#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"

namespace despina::frontend {
namespace {

using ir::OpKind;
using syntax::Operator;

/// The elements at `positions`, a scalar or a row of them, along one axis.
Tensor take(Emitter& emit, const Tensor& tile, int axis, const Tensor& positions) {
  Shape shape = tile.shape();
  shape[axis] = ir::elementCount(positions.shape());
  const Tensor indices = emit.view(positions, shape, std::vector<int>(positions.rank(), axis));
  return emit.emit(OpKind::Gather, {tile.id, indices.id}, withShape(tile.type, shape),
                   ir::AxisAttributes{.axis = axis});
}

Tensor slice(Emitter& emit, const Tensor& tile, int axis, const Composite& bounds) {
  const int64_t size = tile.shape()[axis];
  const Span span = resolveSlice(bounds.items, size);
  if (span.count == size && span.step == 1) return tile;
  if (span.count == 0) fail("invalid-index", format("this slice of an axis of size {} is empty", size));
  const Tensor ramp = emit.emit(OpKind::Iota, {}, {.shape = {span.count}});
  return take(emit, tile, axis,
              emit.binary(Operator::Add, emit.binary(Operator::Multiply, ramp, span.step), span.start));
}

/// An index along an axis of that size, counted from its start.
Tensor positionOf(Emitter& emit, const Value& index, int64_t size) {
  if (const auto* number = index.as<Integer>()) return emit.tensor(resolveIndex(*number, size));
  const auto* dynamic = index.as<Tensor>();
  if (!dynamic || dynamic->rank() != 0 || !isInteger(dynamic->dtype())) {
    fail("invalid-index", format("unsupported tensor index: {}", describe(index)),
         dynamic ? "to pick elements by a tile of positions, use `tl.gather`" : "");
  }
  const Tensor position = emit.cast(index, DType::I32);
  return emit.select(emit.binary(Operator::Less, position, 0), emit.binary(Operator::Add, position, size), position);
}

/// Drops the axis.
Tensor pick(Emitter& emit, const Tensor& tile, int axis, const Value& index) {
  const int64_t size = tile.shape()[axis];
  const Tensor position = positionOf(emit, index, size);
  Shape shape = tile.shape();
  shape.erase(shape.begin() + axis);
  return emit.reshape(size == 1 ? tile : take(emit, tile, axis, position), shape);
}

/// An index or a slice for each axis of the tile.
Values indicesByAxis(const Tensor& tile, const Value& index) {
  const Value all = Composite{Composite::Kind::Slice, Values(3)};
  const Values parts = index.items() ? *index.items() : Values{index};
  Values indices;
  for (const Value& part : parts) {
    if (isBuiltin(part, "builtins.Ellipsis")) {
      indices.insert(indices.end(), std::max<int64_t>(tile.rank() + 1 - std::ssize(parts), 0), all);
    } else {
      indices.push_back(part);
    }
  }
  if (std::ssize(indices) > tile.rank()) {
    fail("invalid-index", format("unsupported tensor index: too many for {}", describe(tile)));
  }
  indices.resize(tile.rank(), all);
  return indices;
}

}  // namespace

Tensor indexTile(Emitter& emit, const Tensor& tile, const Value& index) {
  emit.requireWholeTiles("indexing");
  const Values parts = index.items() ? *index.items() : Values{index};
  const auto consumes = [](const Value& part) { return !part.isNone() && !isBuiltin(part, "builtins.Ellipsis"); };
  int64_t spare = tile.rank() - std::count_if(parts.begin(), parts.end(), consumes);
  Tensor result = tile;
  Shape shape;
  std::vector<int> axes;  // where each axis that `result` has kept so far goes
  const auto keep = [&] {
    axes.push_back(static_cast<int>(shape.size()));
    shape.push_back(result.shape()[axes.size() - 1]);
  };
  for (const Value& part : parts) {
    const int axis = static_cast<int>(axes.size());
    const Composite* bounds = composite(part, Composite::Kind::Slice);
    if (part.isNone()) {
      shape.push_back(1);
    } else if (!consumes(part)) {
      for (; spare > 0; --spare) keep();
    } else if (axis < result.rank()) {
      result = bounds ? slice(emit, result, axis, *bounds) : pick(emit, result, axis, part);
      if (bounds) keep();
    } else if (!bounds || !std::all_of(bounds->items.begin(), bounds->items.end(), std::mem_fn(&Value::isNone))) {
      // A surplus `:` passes, since Triton lets `scalar[:, None]` through.
      fail("invalid-index", format("unsupported tensor index: too many for {}", describe(tile)),
           tile.isPointer() ? "to read through a pointer, use `tl.load(pointer + index)`" : "");
    }
  }
  while (std::ssize(axes) < result.rank()) keep();
  return emit.view(result, shape, std::move(axes));
}

Tensor replaceInTile(Emitter& emit, const Tensor& tile, const Value& index, const Value& value) {
  emit.requireWholeTiles("indexing");
  const Values indices = indicesByAxis(tile, index);
  std::vector<std::optional<Span>> spans;
  Shape partShape;  // that of `tile[index]`
  std::vector<int> slicedAxes;
  for (int axis = 0; axis < tile.rank(); ++axis) {
    const Composite* bounds = composite(indices[axis], Composite::Kind::Slice);
    spans.push_back(bounds ? std::optional(resolveSlice(bounds->items, tile.shape()[axis])) : std::nullopt);
    if (const std::optional<Span>& span = spans.back()) {
      if (span->count == 0) return tile;
      partShape.push_back(span->count);
      slicedAxes.push_back(axis);
    }
  }
  Shape keptShape(tile.rank(), 1);
  for (size_t i = 0; i < slicedAxes.size(); ++i) keptShape[slicedAxes[i]] = partShape[i];

  // The value is spread over the whole tile, and then chosen where the index points.
  Tensor spread = emit.cast(value, tile.type);
  const bool isUniform = spread.rank() == 0;
  if (!isUniform) spread = emit.view(emit.broadcast(spread, partShape), keptShape, slicedAxes);
  Value isChosen = true;
  for (int axis = 0; axis < tile.rank(); ++axis) {
    const int64_t size = tile.shape()[axis];
    const std::optional<Span>& span = spans[axis];
    if (span && span->count == size && span->step == 1) continue;
    const Tensor ramp = emit.emit(OpKind::Iota, {}, {.shape = {size}});
    Value source;  // the place that the nearest element of the value goes to
    if (span) {
      const Tensor steps =
          emit.binary(Operator::FloorDivide, emit.binary(Operator::Subtract, ramp, span->start), span->step);
      const Tensor nearest = emit.arithmetic(OpKind::Min, {emit.arithmetic(OpKind::Max, {steps, 0}), span->count - 1});
      if (!isUniform && span->count > 1) spread = take(emit, spread, axis, nearest);
      source = emit.binary(Operator::Add, emit.binary(Operator::Multiply, nearest, span->step), span->start);
    } else {
      source = positionOf(emit, indices[axis], size);
    }
    isChosen = emit.binary(Operator::And, isChosen,
                           emit.view(emit.binary(Operator::Equal, ramp, source), tile.shape(), {axis}));
  }
  return emit.select(isChosen, emit.broadcast(spread, tile.shape()), tile);
}

}  // namespace despina::frontend
