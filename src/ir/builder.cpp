#include "ir/builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/element.h"

namespace despina::ir {

OpId Builder::create(OpKind kind, Values operands, const std::vector<Type>& resultTypes, Attributes attributes,
                     std::vector<BlockId> regions) {
  const OpId id = fn.addOp({kind, std::move(operands), {}, std::move(regions), std::move(attributes), location});
  for (const Type& type : resultTypes) fn.addResult(id, type);
  append(id);
  return id;
}

ValueId Builder::emit(OpKind kind, Values operands, Type type, Attributes attributes) {
  return fn.addResult(create(kind, std::move(operands), {}, std::move(attributes)), std::move(type));
}

ValueId Builder::constant(Type type, uint64_t bits) {
  return emit(OpKind::Constant, {}, std::move(type), ConstantAttributes{.bits = bits});
}

ValueId Builder::integer(Type type, int64_t value) {
  const uint64_t bits = encodeInteger(type.dtype, value);
  return constant(std::move(type), bits);
}

ValueId Builder::floating(Type type, double value) {
  const uint64_t bits = encodeFloat(type.dtype, value);
  return constant(std::move(type), bits);
}

ValueId Builder::unary(OpKind kind, ValueId operand, Attributes attributes) {
  return emit(kind, {operand}, fn.type(operand), std::move(attributes));
}

ValueId Builder::binary(OpKind kind, ValueId left, ValueId right, Attributes attributes) {
  const DType dtype = info(kind).family == Family::Comparison ? DType::I1 : fn.dtype(left);
  return emit(kind, {left, right}, fn.type(left).with(dtype), std::move(attributes));
}

ValueId Builder::select(ValueId condition, ValueId ifTrue, ValueId ifFalse) {
  return emit(OpKind::Select, {condition, ifTrue, ifFalse}, fn.type(ifTrue));
}

ValueId Builder::offset(ValueId pointer, ValueId index, int scale) {
  return emit(OpKind::Offset, {pointer, index}, fn.type(pointer), OffsetAttributes{.scale = scale});
}

ValueId Builder::cast(ValueId value, DType dtype, Rounding rounding) {
  if (fn.dtype(value) == dtype) return value;
  return emit(OpKind::Cast, {value}, fn.type(value).with(dtype), CastAttributes{.rounding = rounding});
}

ValueId Builder::bitcast(ValueId value, DType dtype) {
  return fn.dtype(value) == dtype ? value : emit(OpKind::Bitcast, {value}, fn.type(value).with(dtype));
}

ValueId Builder::view(ValueId value, Shape shape, std::vector<int> axes) {
  if (fn.shape(value) == shape && std::is_sorted(axes.begin(), axes.end())) return value;
  return emit(OpKind::View, {value}, {fn.dtype(value), std::move(shape)}, ViewAttributes{.axes = std::move(axes)});
}

ValueId Builder::broadcast(ValueId value, Shape shape) {
  std::vector<int> axes(fn.shape(value).size());
  std::iota(axes.begin(), axes.end(), static_cast<int>(shape.size() - axes.size()));
  return view(value, std::move(shape), std::move(axes));
}

ValueId Builder::reshape(ValueId value, Shape shape) {
  return fn.shape(value) == shape ? value : emit(OpKind::Reshape, {value}, {fn.dtype(value), std::move(shape)});
}

BlockId Builder::region(const std::function<Values()>& fill) {
  const BlockId outside = std::exchange(block, fn.addBlock());
  yield(fill());
  return std::exchange(block, outside);
}

std::vector<Type> Builder::typesOf(const Values& values) const {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(fn.type(value));
  return types;
}

}  // namespace despina::ir
