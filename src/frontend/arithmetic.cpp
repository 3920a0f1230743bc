#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/emitter.h"
#include "ir/element.h"

namespace despina::frontend {
namespace {

using ir::OpKind;
using syntax::Operator;

int kindRank(DType dtype) { return dtype == DType::I1 ? 0 : isInteger(dtype) ? 1 : 2; }
bool isPointer(const Value& value) { return value.as<Tensor>() && value.as<Tensor>()->isPointer(); }
bool isReal(const Value& value) { return isFloat(lower(typeOf(value)).dtype); }

DType promoteFloats(DType a, DType b) {
  for (const DType dtype : {DType::F64, DType::F32, DType::F16}) {
    if (a == dtype || b == dtype) return dtype;
  }
  if (a == b) return a;
  return ir::isFloat8(a) && ir::isFloat8(b) ? DType::F16 : DType::F32;
}

/// The IR's integer operations on compile-time numbers, before wrapping.
std::optional<Value> fold(OpKind kind, const Integer& a, const Integer& b) {
  switch (kind) {
    case OpKind::Add: return a + b;
    case OpKind::Sub: return a - b;
    case OpKind::Mul: return a * b;
    case OpKind::And: return a & b;
    case OpKind::Or: return a | b;
    case OpKind::Xor: return a ^ b;
    case OpKind::Min: return std::min(a, b);
    case OpKind::Max: return std::max(a, b);
    case OpKind::Eq: return a == b;
    case OpKind::Ne: return a != b;
    case OpKind::Lt: return a < b;
    case OpKind::Le: return a <= b;
    default: break;
  }
  if (a.isNegative() || b.isNegative()) return std::nullopt;
  if (kind == OpKind::Div && b != 0) return a.divide(b).first;
  if (kind == OpKind::Rem && b != 0) return a.divide(b).second;
  if (kind == OpKind::Shl && b < 64) return a << b.wrapped();
  if (kind == OpKind::Shr && b < 64) return a >> b.wrapped();
  return std::nullopt;
}

}  // namespace

DType promoteTypes(DType left, DType right, bool divides) {
  if (isFloat(left) || isFloat(right)) {
    const DType common = promoteFloats(left, right);
    return divides && std::max(bitWidth(left), bitWidth(right)) > 8 && bitWidth(common) == 16 ? DType::F32 : common;
  }
  if (isSigned(left) == isSigned(right)) return bitWidth(left) > bitWidth(right) ? left : right;
  if (divides) {
    fail("mixed-signedness",
         format("Cannot use `/`, `//` or `%` on {} and {} because they have different signedness",
                spell(scalarType(left)), spell(scalarType(right))),
         "convert one of them with `.to()`");
  }
  const auto [signedType, unsignedType] = isSigned(left) ? std::pair(left, right) : std::pair(right, left);
  return bitWidth(unsignedType) >= bitWidth(signedType) ? unsignedType : signedType;
}

DType promote(const Value& left, const Value& right, bool divides) {
  if (right.as<Tensor>() && !left.as<Tensor>()) return promote(right, left, divides);
  const DType a = typeOf(left).scalar;
  const bool adapts =
      left.as<Tensor>() && right.isNumber() && (isFloat(a) || kindRank(typeOf(right).scalar) <= kindRank(a));
  const DType common = promoteTypes(a, adapts ? a : typeOf(right).scalar, divides);
  for (const Value* operand : {&left, &right}) {
    if (operand->isNumber() && !fits(*operand, common)) {
      fail("out-of-range", format("{} is out of range for {}", show(*operand), spell(scalarType(common))),
           "convert the other operand to a type that can hold it, with `.to()`");
    }
  }
  return common;
}

Tensor Emitter::apply(OpKind kind, const Values& operands, DType dtype, const ir::Attributes& attributes) {
  const bool compares = ir::info(kind).family == ir::Family::Comparison;
  if (ir::isFloat8(dtype)) {  // the IR has no arithmetic on fp8
    Values rounded;
    for (const Value& operand : operands) rounded.emplace_back(cast(operand, dtype));
    const Tensor result = apply(kind, rounded, DType::F32, attributes);
    return compares ? result : cast(result, dtype);
  }
  const KernelType type{.scalar = dtype, .shape = commonShape(operands)};
  const KernelType resultType{.scalar = compares ? DType::I1 : dtype, .shape = type.shape};
  ir::Values ids;
  for (const Value& operand : operands) ids.push_back(convert(operand, type, {.implicit = true}).id);
  if (ids.size() == 2 && type.shape.empty() && isInteger(dtype)) {
    const std::optional<Integer> a = known(Tensor{ids[0], type}).integer();
    const std::optional<Integer> b = known(Tensor{ids[1], type}).integer();
    // A result that overflows is left to the IR, where it may yet be computed in 64 bits for an address.
    const std::optional<Value> folded = a && b ? fold(kind, *a, *b) : std::nullopt;
    if (folded && fits(*folded, resultType.scalar)) return constant(*folded, resultType);
  }
  const Tensor result = emit(kind, std::move(ids), resultType, attributes);
  return isFloat(dtype) ? folded(result) : result;
}

Tensor Emitter::arithmetic(OpKind kind, const Values& operands, const ir::Attributes& attributes) {
  for (const Value& operand : operands) {
    if (isPointer(operand)) fail("invalid-operands", format("expected numbers, found {}", describe(operand)));
  }
  Value common = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) {
    common = Tensor{.type = scalarType(promote(common, operands[i], kind == OpKind::Div || kind == OpKind::Rem))};
  }
  return apply(kind, operands, typeOf(common).scalar, attributes);
}

Tensor Emitter::compare(Operator op, const Tensor& left, const Tensor& right) {
  if (op == Operator::Greater) return compare(Operator::Less, right, left);
  if (op == Operator::GreaterEqual) return compare(Operator::LessEqual, right, left);
  const OpKind kind = op == Operator::Equal      ? OpKind::Eq
                      : op == Operator::NotEqual ? OpKind::Ne
                      : op == Operator::Less     ? OpKind::Lt
                                                 : OpKind::Le;
  if (!left.isPointer() && !right.isPointer()) return arithmetic(kind, {left, right});
  return apply(kind, {cast(left, DType::U64), cast(right, DType::U64)}, DType::U64);
}

Tensor Emitter::offset(Operator op, const Value& left, const Value& right) {
  if (op == Operator::Add && !isPointer(left)) return offset(op, right, left);
  if ((op != Operator::Add && op != Operator::Subtract) || isPointer(right) || isReal(right))
    failOperands(op, left, right);
  const Tensor& pointer = *left.as<Tensor>();
  Tensor index = tensor(right);
  if (index.dtype() == DType::I1) index = cast(index, DType::I32);
  if (op == Operator::Subtract) index = binary(op, 0, index.dtype() == DType::I32 ? index : cast(index, DType::I64));
  const Shape shape = commonShape(Values{pointer, index});
  return emit(OpKind::Offset, {broadcast(pointer, shape).id, broadcast(index, shape).id},
              withShape(pointer.type, shape),
              ir::OffsetAttributes{.scale = byteSize(lower(pointeeOf(pointer.type)).dtype)});
}

/// The left operand alone says whether the sign is kept, even where promotion makes the result unsigned.
Tensor Emitter::shiftRight(const Value& left, const Value& right) {
  const DType common = promote(left, right);
  if (!left.as<Tensor>() || !isSigned(typeOf(left).scalar) || isSigned(common))
    return arithmetic(OpKind::Shr, {left, right});
  constexpr int kToSigned = static_cast<int>(DType::I8) - static_cast<int>(DType::U8);
  return cast(apply(OpKind::Shr, {left, right}, static_cast<DType>(static_cast<int>(common) + kToSigned)), common);
}

Tensor Emitter::binary(Operator op, const Value& left, const Value& right) {
  if (op >= Operator::Equal && op <= Operator::GreaterEqual) return compare(op, tensor(left), tensor(right));
  if (op == Operator::And) return apply(OpKind::And, {left, right}, DType::I1);
  if (op == Operator::Or) return apply(OpKind::Or, {left, right}, DType::I1);
  if (isPointer(left) || isPointer(right)) return offset(op, left, right);
  const Values operands = {left, right};
  switch (op) {
    case Operator::Add: return arithmetic(OpKind::Add, operands);
    case Operator::Subtract: return arithmetic(OpKind::Sub, operands);
    case Operator::Multiply: return arithmetic(OpKind::Mul, operands);
    case Operator::Modulo: return arithmetic(OpKind::Rem, operands);
    case Operator::Divide: {
      const DType common = promote(left, right, true);
      const DType dtype = isInteger(common) ? DType::F32 : common;
      return apply(OpKind::Div, operands, dtype,
                   ir::ArithmeticAttributes{.approximate = options.isGpu() && dtype == DType::F32});
    }
    default: break;
  }
  if (isReal(left) || isReal(right)) failOperands(op, left, right);
  switch (op) {
    case Operator::FloorDivide: return arithmetic(OpKind::Div, operands);
    case Operator::BitAnd: return arithmetic(OpKind::And, operands);
    case Operator::BitOr: return arithmetic(OpKind::Or, operands);
    case Operator::BitXor: return arithmetic(OpKind::Xor, operands);
    case Operator::ShiftLeft: return arithmetic(OpKind::Shl, operands);
    case Operator::ShiftRight: return shiftRight(left, right);
    default: failOperands(op, left, right);
  }
}

Tensor Emitter::unary(Operator op, const Tensor& operand) {
  if (op == Operator::Not) return apply(OpKind::Xor, {operand, true}, DType::I1);
  if (operand.isPointer() || (op == Operator::Invert && isFloat(operand.dtype()))) {
    fail("invalid-operands", format("`{}` cannot be applied to {}", toString(op), describe(operand)));
  }
  if (op == Operator::Plus) return operand;
  if (op == Operator::Invert) return apply(OpKind::Xor, {operand, -1}, operand.dtype());
  if (isInteger(operand.dtype())) return apply(OpKind::Sub, {0, operand}, operand.dtype());
  return apply(OpKind::Neg, {operand}, operand.dtype());
}

Tensor Emitter::select(const Value& condition, const Value& ifTrue, const Value& ifFalse) {
  const bool pointers = isPointer(ifTrue) || isPointer(ifFalse);
  if (pointers && elementOf(typeOf(ifTrue)) != elementOf(typeOf(ifFalse))) {
    fail("invalid-operands", format("cannot choose between {} and {}", describe(ifTrue), describe(ifFalse)));
  }
  const Shape shape = commonShape(Values{condition, ifTrue, ifFalse});
  const KernelType type = withShape(pointers ? typeOf(ifTrue) : scalarType(promote(ifTrue, ifFalse)), shape);
  return emit(OpKind::Select,
              {broadcast(truth(condition), shape).id, convert(ifTrue, type, {.implicit = true}).id,
               convert(ifFalse, type, {.implicit = true}).id},
              type);
}

}  // namespace despina::frontend
