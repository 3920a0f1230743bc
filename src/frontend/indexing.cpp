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
  return emit.emit(OpKind::Gather, {tile.id, indices.id}, withShape(tile.type, shape), {.axis = axis});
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

/// Drops the axis.
Tensor pick(Emitter& emit, const Tensor& tile, int axis, const Value& index) {
  const int64_t size = tile.shape()[axis];
  const auto* dynamic = index.as<Tensor>();
  Tensor position;
  if (const auto* number = index.as<Integer>()) {
    position = emit.tensor(resolveIndex(*number, size));
  } else if (dynamic && dynamic->rank() == 0 && isInteger(dynamic->dtype())) {
    position = emit.cast(index, DType::I32);
    position =
        emit.select(emit.binary(Operator::Less, position, 0), emit.binary(Operator::Add, position, size), position);
  } else {
    fail("invalid-index", format("unsupported tensor index: {}", describe(index)),
         dynamic ? "to pick elements by a tile of positions, use `tl.gather`" : "");
  }
  Shape shape = tile.shape();
  shape.erase(shape.begin() + axis);
  return emit.reshape(size == 1 ? tile : take(emit, tile, axis, position), shape);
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

}  // namespace despina::frontend
