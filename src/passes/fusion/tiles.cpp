#include "passes/fusion/tiles.h"

#include <algorithm>
#include <numeric>

#include "analysis/spans.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// Pointers as a base and the sum, in 32 bits, of the offsets that were written in 32 bits. The others stay in the
/// base, since one may lead into another tensor.
struct Indexed {
  ValueId base = kNoValue;
  ValueId index = kNoValue;
  int scale = 0;
};

Indexed sumOffsets(Builder& out, ValueId pointers) {
  const Function& fn = out.fn;
  const Shape shape = fn.shape(pointers);
  if (fn.parameterIndex(pointers)) return {pointers, out.integer({DType::I32}, 0)};
  const Op* op = fn.definer(pointers);
  if (!op || (op->kind != OpKind::View && op->kind != OpKind::Offset && op->kind != OpKind::Hint))
    throw Declined{"a longer index might overflow"};
  const auto [base, index, scale] = sumOffsets(out, op->source());
  if (op->kind == OpKind::Hint) return {base, index, scale};
  if (op->kind == OpKind::View) return {out.view(base, shape, op->axes()), out.view(index, shape, op->axes()), scale};
  if (fn.dtype(op->rhs()) != DType::I32) return {out.offset(base, op->rhs(), op->scale()), index, scale};
  if (scale != 0 && scale != op->scale()) throw Declined{"a longer index might overflow"};
  return {base, out.binary(OpKind::Add, index, op->rhs()), op->scale()};
}

}  // namespace

Type GroupTiles::enlarged(Type type, Placement placement) const {
  for (int i = 0; i < kMostDirections; ++i) {
    if (placement.axes[i] >= 0) type.shape[placement.axes[i]] *= extents_[i];
  }
  return type;
}

ValueId GroupTiles::memberAt(Builder& out, const Shape& shape, Placement placement, int direction) const {
  const int axis = placement.axes[direction];
  const ValueId each = out.integer({DType::I32, {shape[axis]}}, shape[axis] / extents_[direction]);
  return out.view(out.binary(OpKind::Div, out.iota(shape[axis]), each), shape, {axis});
}

ValueId GroupTiles::isPresent(Builder& out, const Shape& shape, Placement placement) const {
  ValueId all = out.boolean(true, shape);
  for (int i = 0; i < kMostDirections; ++i) {
    const int axis = placement.axes[i];
    if (axis < 0) continue;
    const ValueId end = out.binary(OpKind::Mul, group_.counts[i], out.integer({DType::I32}, shape[axis] / extents_[i]));
    const ValueId lanes = out.iota(shape[axis]);
    all = out.binary(OpKind::And, all,
                     out.view(out.binary(OpKind::Lt, lanes, out.broadcast(end, {shape[axis]})), shape, {axis}));
  }
  return all;
}

ValueId GroupTiles::settle(Builder& out, const FusedTile& tile, Placement placement) const {
  if (tile.mayHaveWrapped) throw Declined{"a longer index might overflow"};
  const Shape shape = out.fn.shape(tile.value);
  const DType dtype = amountTypeOf(out.fn.dtype(tile.value));
  ValueId value = tile.value;
  for (int i = 0; i < kMostDirections; ++i) {
    if (tile.drift[i].isZero()) continue;
    const ValueId step = out.broadcast(evaluate(out, tile.drift[i], dtype, leader_), shape);
    value = advance(out, value, out.binary(OpKind::Mul, step, out.cast(memberAt(out, shape, placement, i), dtype)));
  }
  return value;
}

ValueId GroupTiles::replicate(Builder& out, ValueId tile, Placement has, Placement wanted) const {
  for (int i = 0; i < kMostDirections; ++i) {
    const int axis = wanted.axes[i];
    if (axis == has.axes[i]) continue;
    if (axis == has.axes[1 - i]) throw Declined{"an operation would mix the neighbours' elements"};
    Shape shape = out.fn.shape(tile);
    std::vector<int> axes(shape.size());
    std::iota(axes.begin(), axes.begin() + axis, 0);
    std::iota(axes.begin() + axis, axes.end(), axis + 1);
    Shape copies = shape;
    copies.insert(copies.begin() + axis, extents_[i]);
    shape[axis] *= extents_[i];
    tile = out.reshape(out.view(tile, copies, axes), shape);
  }
  return tile;
}

FusedTile GroupTiles::spread(Builder& out, ValueId scalar, const Shape& shape, Placement placement,
                             const Masker& mayRead) const {
  Shape slim(shape.size(), 1);
  for (int i = 0; i < kMostDirections; ++i) {
    int& axis = placement.axes[i];
    if (!variation_.varies(scalar, i)) axis = -1;
    if (axis >= 0) slim[axis] = shape[axis];
  }
  std::map<ValueId, ValueId> made;
  const Lookup settled = [&](ValueId value) {
    if (made.contains(value)) return made[value];
    if (const std::optional<Steps> steps = variation_.stepsOf(value))
      return made[value] = settle(out, {out.broadcast(leader_(value), slim), *steps}, placement);
    const Op* op = fn_.definer(value);
    const bool isLoad = op && op->kind == OpKind::Load && variation_.source.isRepeatable(fn_.definerId(value));
    if (!op || !(isLoad || isElementwise(op->kind))) throw Declined{"each neighbour has a scalar of its own"};
    if (op->kind == OpKind::Hint) return settled(op->source());
    Values operands;
    for (const ValueId operand : op->operands) operands.push_back(settled(operand));
    if (isLoad) operands[1] = out.binary(OpKind::And, operands[1], mayRead(out, slim, placement));
    return made[value] = out.emit(op->kind, operands, {fn_.dtype(value), slim}, op->attributes);
  };
  const std::optional<Steps> steps = variation_.stepsOf(scalar);
  return {out.broadcast(steps ? leader_(scalar) : settled(scalar), shape), steps.value_or(Steps{})};
}

FusedTile GroupTiles::apply(Builder& out, const Op& op, std::vector<FusedTile> operands, Placement placement) const {
  if (op.kind == OpKind::Hint && !isZero(operands[0].drift)) return operands[0];
  std::optional<Steps> drift = driftOf(op, operands);
  bool mayHaveWrapped = op.kind == OpKind::Offset || op.kind == OpKind::Hint ? operands[0].mayHaveWrapped : false;
  if (!drift && op.kind == OpKind::Offset) {
    // The members' addresses are all in bounds, so in a small tensor their low bits are all of them.
    const bool cancels =
        !isZero(operands[0].drift) && fn_.dtype(op.rhs()) == DType::I32 && analysis::hasSmallTensors(fn_);
    if (!cancels) operands[1] = {settle(out, operands[1], placement)};
    drift = operands[0].drift + operands[1].drift * op.scale();
    mayHaveWrapped |= cancels;
  }
  const bool passesOn =
      drift && (op.kind == OpKind::Offset || op.kind == OpKind::Hint || fn_.dtype(op.lhs()) != DType::Pointer);
  Values values;
  for (const FusedTile& operand : operands)
    values.push_back(passesOn ? operand.value : settle(out, operand, placement));
  const Type type = enlarged(fn_.type(op.result()), placement);
  return {out.emit(op.kind, values, type, op.attributes), passesOn ? *drift : Steps{}, mayHaveWrapped};
}

std::optional<Steps> GroupTiles::driftOf(const Op& op, const std::vector<FusedTile>& operands) const {
  const auto drift = [&](int i) -> const Steps& { return operands[i].drift; };
  if (op.kind == OpKind::Hint) return drift(0);
  if (op.kind == OpKind::Offset) {
    const bool keepsDrift = bitWidth(fn_.dtype(op.rhs())) == 64 || growsWithoutWrapping(op.rhs(), drift(1));
    return keepsDrift ? std::optional(drift(0) + drift(1) * op.scale()) : std::nullopt;
  }
  const DType from = fn_.dtype(op.lhs());
  const DType to = fn_.dtype(op.result());
  if (!isInteger(from) || bitWidth(from) < 32) return {};
  if (info(op.kind).family == Family::Comparison) {
    const bool cancels =
        drift(0) == drift(1) && growsWithoutWrapping(op.lhs(), drift(0)) && growsWithoutWrapping(op.rhs(), drift(1));
    return cancels ? std::optional(Steps{}) : std::nullopt;
  }
  switch (op.kind) {
    case OpKind::Add: return drift(0) + drift(1);
    case OpKind::Sub: return drift(0) + drift(1) * -1;
    case OpKind::Neg: return drift(0) * -1;
    case OpKind::Cast: {
      if (!isInteger(to) || bitWidth(to) < 32) return {};
      return bitWidth(to) <= bitWidth(from) || growsWithoutWrapping(op.source(), drift(0)) ? std::optional(drift(0))
                                                                                           : std::nullopt;
    }
    case OpKind::Mul:
      for (const int side : {0, 1}) {
        if (const std::optional<Polynomial> factor = splatted(op.operands[side])) return drift(1 - side) * *factor;
      }
      return {};
    case OpKind::Div:
    case OpKind::Rem: {
      const int64_t divisor = fn_.constantInteger(op.rhs()).value_or(0);
      const bool isNatural = variation_.source.integers.range(op.lhs()).isNonNegative();
      if (divisor <= 0 || !isNatural || !growsWithoutWrapping(op.lhs(), drift(0))) return {};
      Steps quotient;
      for (int i = 0; i < kMostDirections; ++i) {
        const int64_t step = drift(0)[i].constantTerm();
        if (step > 0 || step % divisor != 0) return {};
        quotient[i] = op.kind == OpKind::Div ? step / divisor : 0;
      }
      return quotient;
    }
    default: return {};
  }
}

/// Whether the members' values of a tile of the source still fit its type with the drift taken off.
bool GroupTiles::growsWithoutWrapping(ValueId original, const Steps& drift) const {
  if (isZero(drift)) return true;
  const std::optional<int64_t> reach = reachOf(drift);
  const bool rises = std::ranges::any_of(drift, [](const Polynomial& step) { return step.constantTerm() < 0; });
  const bool falls = std::ranges::any_of(drift, [](const Polynomial& step) { return step.constantTerm() > 0; });
  if (!reach || fn_.dtype(original) == DType::U64) return false;
  const analysis::Range range =
      variation_.source.integers.range(original) + analysis::Range{falls ? -*reach : 0, rises ? *reach : 0};
  return range != analysis::Range{} && range.fits(fn_.dtype(original));
}

/// The value of every element of a tile of the source, if that is the same for all members.
std::optional<Polynomial> GroupTiles::splatted(ValueId original) const {
  if (const std::optional<int64_t> constant = fn_.constantInteger(original)) return *constant;
  const Op* view = fn_.definer(original, OpKind::View);
  if (!view || !fn_.type(view->source()).isScalar() || variation_.varies(original)) return {};
  return variation_.source.integers.congruent(view->source());
}

ValueId GroupTiles::addressesOf(Builder& out, const FusedTile& pointers, Placement placement) const {
  if (!pointers.mayHaveWrapped) return settle(out, pointers, placement);
  const Indexed sum = sumOffsets(out, pointers.value);
  FusedTile index{sum.index};
  for (int i = 0; i < kMostDirections; ++i) {
    const std::optional<Polynomial> elements = pointers.drift[i].dividedBy(sum.scale);
    if (!elements) throw Declined{"a longer index might overflow"};
    if (!variation_.source.integers.lowBits(*elements).isZero()) index.drift[i] = *elements;
  }
  return out.offset(sum.base, settle(out, index, placement), sum.scale);
}

}  // namespace despina::passes::fusion
