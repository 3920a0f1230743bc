#include <algorithm>

#include "frontend/intrinsics/intrinsics.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

Value gridQuery(Call& call, OpKind kind) {
  const int64_t axis = call.integer("axis");
  if (axis < 0 || axis > 2) fail("invalid-axis", format("{} axis must be 0, 1, or 2 but got {}", call.name(), axis));
  return call.emit.emit(kind, {}, scalarType(DType::I32), ir::GridAttributes{.axis = static_cast<int>(axis)});
}

Value arange(Call& call) {
  const bool fromZero = call["end"].isNone();
  const int64_t start = fromZero ? 0 : call.integer("start");
  const int64_t end = call.integer(fromZero ? "start" : "end");
  if (end <= start) fail("invalid-shape", format("tl.arange({}, {}) would be empty", start, end));
  requireValidShape({end - start});
  call.emit.requireWholeTiles("`tl.arange`");
  const bool narrow = fits(start, DType::I32) && fits(end - 1, DType::I32);
  const Tensor ramp =
      call.emit.emit(OpKind::Iota, {}, {.scalar = narrow ? DType::I32 : DType::I64, .shape = {end - start}});
  return start == 0 ? ramp : call.emit.binary(syntax::Operator::Add, ramp, start);
}

Value full(Call& call) {
  const KernelType type = withShape(call.dtype("dtype"), call.shape("shape"));
  Value value = call["value"];
  if (!value.isNumberOrTensor() || (value.as<Tensor>() && ir::elementCount(value.as<Tensor>()->shape()) > 1)) {
    call.refuse("value", "a single number", value);
  }
  if (const auto* tensor = value.as<Tensor>()) value = call.emit.reshape(*tensor, {});
  return call.emit.convert(value, type);
}

Value broadcastPair(Call& call) {
  const Values both = {call.tensor("input"), call.tensor("other")};
  const Shape shape = commonShape(both);
  return tuple({call.emit.broadcast(*both[0].as<Tensor>(), shape), call.emit.broadcast(*both[1].as<Tensor>(), shape)});
}

Value expandDims(Call& call) {
  const Tensor input = call.tensor("input");
  std::vector<int64_t> added = call.integers("axis");
  const int64_t rank = input.rank() + std::ssize(added);
  for (int64_t& axis : added) {
    if (axis < -rank || axis >= rank)
      fail("invalid-axis", format("invalid axis {} for a result with {} axes", axis, rank));
    axis += axis < 0 ? rank : 0;
  }
  Shape shape;
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const auto uses = std::count(added.begin(), added.end(), axis);
    if (uses > 1 || (uses == 0 && std::ssize(axes) == input.rank())) {
      fail("invalid-axis", format("tl.expand_dims is given duplicate axes, normalized axes = [{}]", join(added, ", ")));
    }
    shape.push_back(uses == 0 ? input.shape()[axes.size()] : 1);
    if (uses == 0) axes.push_back(axis);
  }
  return call.emit.view(input, shape, std::move(axes));
}

Value reshape(Call& call) {
  const Tensor input = call.tensor("input");
  Shape shape = call.integers("shape");
  const int64_t count = ir::elementCount(input.shape());
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    requireValidShape(shape);
    *open = std::max<int64_t>(count / ir::elementCount(shape), 1);
  }
  requireValidShape(shape);
  if (ir::elementCount(shape) != count) {
    fail("shape-mismatch", format("cannot reshape {} to {}: they differ in the number of elements",
                                  ir::toString(input.shape()), ir::toString(shape)));
  }
  return call.emit.reshape(input, shape);
}

Value permute(Call& call) {
  const Tensor input = call.tensor("input");
  const std::vector<int64_t> order = call.integers("dims");
  Shape shape;
  std::vector<int> axes(input.rank(), -1);
  for (const int64_t given : order) {
    const int64_t axis = given < 0 ? given + input.rank() : given;
    if (axis < 0 || axis >= input.rank() || axes[axis] >= 0) break;
    axes[axis] = static_cast<int>(shape.size());
    shape.push_back(input.shape()[axis]);
  }
  if (shape.size() != axes.size() || order.size() != axes.size()) {
    fail("invalid-axis",
         format("({}) is not an order of the axes of shape {}", join(order, ", "), ir::toString(input.shape())));
  }
  return call.emit.view(input, shape, std::move(axes));
}

Value joinPair(Call& call) {
  const Tensor a = call.tensor("a");
  const Tensor b = call.tensor("b");
  KernelType type = withShape(a.type, commonShape(Values{a, b}));
  if (a.isPointer() || b.isPointer()) {
    if (elementOf(a.type) != elementOf(b.type)) call.refuse("b", "of the same dtype as `a`", b);
  } else if (!isInteger(a.dtype()) || !isInteger(b.dtype()) || bitWidth(a.dtype()) != bitWidth(b.dtype())) {
    type.scalar = promoteTypes(a.dtype(), b.dtype());
  }
  const ir::Values halves = {call.emit.convert(a, type).id, call.emit.convert(b, type).id};
  type.shape.push_back(2);
  requireValidShape(type.shape);
  return call.emit.emit(OpKind::Join, halves, type);
}

Value split(Call& call) {
  const Tensor whole = call.tensor("a");
  if (whole.rank() == 0 || whole.shape().back() != 2) call.refuse("a", "a tile whose last axis has size 2", whole);
  KernelType half = whole.type;
  half.shape.pop_back();
  const ir::OpId id = call.emit.builder.create(OpKind::Split, {whole.id}, {lower(half), lower(half)});
  const ir::Values& results = call.emit.fn().op(id).results;
  return tuple({Tensor{results[0], half}, Tensor{results[1], half}});
}

Value gather(Call& call) {
  const Tensor source = call.tensor("src");
  const Tensor index = call.tensor("index");
  const int axis = call.axis("axis", source.shape());
  if (!isInteger(index.dtype()) || index.rank() != source.rank()) {
    call.refuse("index", "a tile of integers with as many axes as `src`", index);
  }
  Shape shape = source.shape();
  shape[axis] = index.shape()[axis];
  requireValidShape(shape);
  const Tensor positions = call.emit.convert(index, {.scalar = DType::I32, .shape = shape});
  return call.emit.emit(OpKind::Gather, {source.id, positions.id}, withShape(source.type, shape),
                        ir::AxisAttributes{.axis = axis});
}

constexpr auto kShapes = std::to_array<NamedIntrinsic>({
    {"program_id", [](Call& call) { return gridQuery(call, OpKind::ProgramId); }},
    {"num_programs", [](Call& call) { return gridQuery(call, OpKind::NumPrograms); }},
    {"arange", arange},
    {"full", full},
    {"zeros", [](Call& call) -> Value { return call.emit.zero(withShape(call.dtype("dtype"), call.shape("shape"))); }},
    {"to_tensor", [](Call& call) -> Value { return call.tensor("x"); }},
    {"broadcast", broadcastPair},
    {"broadcast_to",
     [](Call& call) -> Value { return call.emit.broadcast(call.tensor("input"), call.shape("shape")); }},
    {"expand_dims", expandDims},
    {"reshape", reshape},
    {"permute", permute},
    {"join", joinPair},
    {"split", split},
    {"gather", gather},
});

}  // namespace

IntrinsicTable shapeIntrinsics() { return kShapes; }

}  // namespace despina::frontend
