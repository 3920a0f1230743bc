#include "frontend/counting.h"

#include <tuple>

#include "frontend/constant_operators.h"

namespace despina::frontend {
namespace {

using ir::OpKind;
using syntax::Operator;

/// How many steps of a positive `stride` start below `high`, for 32-bit bounds. It is worked out in 64 bits, where
/// their distance cannot overflow; a later pass narrows what it can. An empty range may get a negative count.
Tensor countShortRange(Emitter& emit, const Tensor& low, const Tensor& high, const Value& stride) {
  const auto wide = [&](const Value& part) { return emit.cast(part, DType::I64, {.implicit = true}); };
  const Tensor distance = emit.binary(Operator::Subtract, wide(high), wide(low));
  if (identical(stride, 1)) return distance;
  if (!stride.as<Tensor>()) {
    const Tensor padded = emit.binary(Operator::Add, distance, emit.binary(Operator::Subtract, wide(stride), 1));
    const Tensor count = emit.binary(Operator::FloorDivide, padded, stride);
    return stride.real() > 2 ? emit.cast(count, DType::I32, {.implicit = true}) : count;
  }
  const auto positive = [&](const Value& part) { return emit.arithmetic(OpKind::Max, {wide(part), 1}); };
  const Tensor last = emit.binary(Operator::Subtract, positive(distance), 1);
  const Tensor count = emit.binary(Operator::Add, emit.binary(Operator::FloorDivide, last, positive(stride)), 1);
  return emit.select(emit.binary(Operator::And, emit.binary(Operator::Less, low, high), stride), count, 0);
}

/// The same for 64-bit bounds, whose distance is exact as a uint64.
Tensor countLongRange(Emitter& emit, const Tensor& low, const Tensor& high, const Value& stride) {
  Tensor count = emit.cast(emit.binary(Operator::Subtract, high, low), DType::U64);
  if (!identical(stride, 1)) {
    const Tensor last = emit.binary(Operator::Subtract, count, 1);
    count = emit.binary(Operator::Add, emit.binary(Operator::FloorDivide, last, emit.cast(stride, DType::U64)), 1);
  }
  // No loop gets as far as step 2^63.
  if (stride.as<Tensor>() || stride.real() <= 2) count = emit.arithmetic(OpKind::Min, {count, Integer(INT64_MAX)});
  count = emit.cast(count, DType::I64);
  Tensor runs = emit.binary(Operator::Less, low, high);
  if (stride.as<Tensor>()) runs = emit.binary(Operator::And, runs, stride);
  const Value settled = emit.known(runs);
  return settled.as<Tensor>() ? emit.select(runs, count, 0) : isTrue(settled) ? count : emit.zero(count.type);
}

}  // namespace

Counting countIterations(Emitter& emit, const Composite& range) {
  const Values& parts = range.items;
  Counting counting{
      .start = emit.known(parts[0]), .step = emit.known(parts[2]), .stages = static_cast<int>(parts[3].real())};
  counting.dtype =
      promoteTypes(promoteTypes(typeOf(parts[0]).scalar, typeOf(parts[1]).scalar), typeOf(parts[2]).scalar);
  const DType boundType = bitWidth(counting.dtype) < 32 ? DType::I32 : counting.dtype;
  Tensor low = emit.cast(parts[0], boundType, {.implicit = true});
  Tensor high = emit.cast(parts[1], boundType, {.implicit = true});
  Value stride = counting.step;
  if (identical(counting.start, 0) && identical(stride, 1) && isSigned(boundType)) {
    counting.count = high;
    return counting;
  }
  if (const auto* dynamic = stride.as<Tensor>(); dynamic && isSigned(dynamic->dtype())) {
    const Tensor descends = emit.binary(Operator::Less, stride, 0);
    std::tie(low, high) = std::pair{emit.select(descends, high, low), emit.select(descends, low, high)};
    stride = emit.arithmetic(OpKind::Abs, {emit.cast(stride, DType::I64, {.implicit = true})});
  } else if (stride.real() < 0) {
    std::swap(low, high);
    stride = applyToConstant(Operator::Negate, stride);
  }
  counting.count = (bitWidth(boundType) == 32 ? countShortRange : countLongRange)(emit, low, high, stride);
  return counting;
}

Tensor Counting::variable(Emitter& emit, const Tensor& k) const {
  const auto typed = [&](const Value& part) { return emit.cast(part, scalarType(dtype), {.implicit = true}); };
  Tensor value = typed(k);
  if (!identical(step, 1)) value = emit.binary(Operator::Multiply, value, typed(step));
  return identical(start, 0) ? value : emit.binary(Operator::Add, typed(start), value);
}

}  // namespace despina::frontend
