// Integer arithmetic that folds its constants as it is written.

#include <algorithm>

#include "gpu/ptx/code.h"

namespace despina::gpu {
namespace {

Operand wrapped(Operand like, uint64_t value) { return immediate(like.kind, static_cast<int64_t>(value)); }

}  // namespace

Operand Code::integer(std::string_view operation, char type, Operand a, Operand b) {
  if (a.kind == Kind::Pred) return compute(a.kind, format("{}.pred", operation), {a, b});
  return compute(a.kind, format("{}.{}{}", operation, type, a.kind == Kind::B64 ? 64 : 32), {a, b});
}

Operand Code::add(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) + b.value);
  return b.is(0) ? a : a.is(0) ? b : integer("add", 's', a, b);
}

Operand Code::sub(Operand a, Operand b) {
  return b.isImmediate ? add(a, wrapped(a, -static_cast<uint64_t>(b.value))) : integer("sub", 's', a, b);
}

Operand Code::mul(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) * b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  if (a.is(1) || b.is(1)) return b.is(1) ? a : b;
  const std::optional<Operand> narrowA = asNarrow(a);
  const std::optional<Operand> narrowB = asNarrow(b);
  return narrowA && narrowB ? compute(Kind::B64, "mul.wide.s32", {*narrowA, *narrowB}) : integer("mul.lo", 's', a, b);
}

Operand Code::min(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::min(a.value, b.value)) : integer("min", 's', a, b);
}

Operand Code::max(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::max(a.value, b.value)) : integer("max", 's', a, b);
}

Operand Code::bitAnd(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value & b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  const int64_t ones = a.kind == Kind::Pred ? 1 : -1;
  return b.is(ones) || a == b ? a : a.is(ones) ? b : integer("and", 'b', a, b);
}

Operand Code::bitOr(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value | b.value);
  return b.is(0) ? a : a.is(0) ? b : integer("or", 'b', a, b);
}

Operand Code::bitXor(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value ^ b.value);
  if (a.kind == Kind::Pred && b.is(1)) return compute(a.kind, "not.pred", {a});
  return b.is(0) ? a : a.is(0) ? b : integer("xor", 'b', a, b);
}

Operand Code::shift(Operand a, int count) {
  if (count == 0 || a.is(0)) return a;
  return count > 0 ? integer("shl", 'b', a, imm(count)) : integer("shr", 'u', a, imm(-count));
}

Operand Code::less(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value < b.value);
  return compute(Kind::Pred, a.kind == Kind::B64 ? "setp.lt.s64" : "setp.lt.s32", {a, b});
}

Operand Code::equal(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value == b.value);
  if (a.kind == Kind::Pred) return invert(bitXor(a, b));
  return compute(Kind::Pred, format("setp.eq.{}", toString(a.kind)), {a, b});
}

Operand Code::select(Operand condition, Operand ifTrue, Operand ifFalse) {
  if (condition.is(1) || ifTrue == ifFalse) return ifTrue;
  if (condition.is(0)) return ifFalse;
  if (ifTrue.kind == Kind::Pred) return bitOr(bitAnd(condition, ifTrue), bitAnd(invert(condition), ifFalse));
  return compute(ifTrue.kind, format("selp.{}", toString(ifTrue.kind)), {ifTrue, ifFalse, condition});
}

Operand Code::widen(Operand a, bool isSigned) {
  if (a.isImmediate) return imm64(isSigned ? a.value : static_cast<uint32_t>(a.value));
  const Operand wide = compute(Kind::B64, isSigned ? "cvt.s64.s32" : "cvt.u64.u32", {a});
  if (isSigned && !registers_[a.value].isVariable) registers_[wide.value].extended = a;
  return wide;
}

std::optional<Operand> Code::asNarrow(Operand a) const {
  if (a.kind != Kind::B64) return std::nullopt;
  if (!a.isImmediate) return registers_[a.value].extended;
  return imm(a.value).value == a.value ? std::optional(imm(a.value)) : std::nullopt;
}

Operand Code::narrow(Operand a) {
  if (a.kind == Kind::B32) return a;
  if (const std::optional<Operand> known = asNarrow(a)) return *known;
  return a.isImmediate ? imm(a.value) : compute(Kind::B32, "cvt.u32.u64", {a});
}

}  // namespace despina::gpu
