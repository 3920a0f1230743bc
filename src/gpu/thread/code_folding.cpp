// Integer arithmetic that folds its constants as it is written.

#include <algorithm>

#include "gpu/thread/code.h"

namespace despina::gpu {
namespace {

Operand wrapped(Operand like, uint64_t value) { return immediate(like.kind, static_cast<int64_t>(value)); }

}  // namespace

Operand Code::integer(Alu alu, bool isSigned, Operand a, Operand b) {
  return apply(alu, integerType(a.kind, isSigned), {a, b});
}

Operand Code::add(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) + b.value);
  return b.is(0) ? a : a.is(0) ? b : integer(Alu::Add, true, a, b);
}

Operand Code::sub(Operand a, Operand b) {
  return b.isImmediate ? add(a, wrapped(a, -static_cast<uint64_t>(b.value))) : integer(Alu::Sub, true, a, b);
}

Operand Code::mul(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, static_cast<uint64_t>(a.value) * b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  if (a.is(1) || b.is(1)) return b.is(1) ? a : b;
  const std::optional<Operand> narrowA = asNarrow(a);
  const std::optional<Operand> narrowB = asNarrow(b);
  if (narrowA && narrowB) return compute(Kind::B64, inst::Arithmetic{Alu::MulWide, DType::I32}, {*narrowA, *narrowB});
  return integer(Alu::Mul, true, a, b);
}

Operand Code::min(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::min(a.value, b.value)) : integer(Alu::Min, true, a, b);
}

Operand Code::max(Operand a, Operand b) {
  return a.isImmediate && b.isImmediate ? wrapped(a, std::max(a.value, b.value)) : integer(Alu::Max, true, a, b);
}

Operand Code::bitAnd(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value & b.value);
  if (a.is(0) || b.is(0)) return wrapped(a, 0);
  const int64_t ones = a.kind == Kind::Pred ? 1 : -1;
  return b.is(ones) || a == b ? a : a.is(ones) ? b : integer(Alu::And, false, a, b);
}

Operand Code::bitOr(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value | b.value);
  return b.is(0) ? a : a.is(0) ? b : integer(Alu::Or, false, a, b);
}

Operand Code::bitXor(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return wrapped(a, a.value ^ b.value);
  if (a.kind == Kind::Pred && b.is(1)) return apply(Alu::Not, DType::I1, {a});
  if (a.is(0) || b.is(0)) return b.is(0) ? a : b;
  if (const std::optional<Operand> rest = withoutTerm(a, b)) return *rest;
  if (const std::optional<Operand> rest = withoutTerm(b, a)) return *rest;
  const Operand result = integer(Alu::Xor, false, a, b);
  registers_[result.value].xorTerms = {a, b};
  return result;
}

std::optional<Operand> Code::withoutTerm(Operand whole, Operand term) const {
  if (!isWrittenOnce(whole) || whole.isImmediate) return std::nullopt;
  const auto& terms = registers_[whole.value].xorTerms;
  if (!terms || !isWrittenOnce(terms->first) || !isWrittenOnce(terms->second)) return std::nullopt;
  if (term == terms->first) return terms->second;
  return term == terms->second ? std::optional(terms->first) : std::nullopt;
}

bool Code::isWrittenOnce(Operand a) const {
  return a.isImmediate || (!registers_[a.value].isVariable && registers_[a.value].version == 0);
}

Operand Code::shift(Operand a, int count) {
  if (count == 0 || a.is(0)) return a;
  return count > 0 ? integer(Alu::Shl, false, a, imm(count)) : integer(Alu::Shr, false, a, imm(-count));
}

Operand Code::less(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value < b.value);
  return compare(Relation::Less, integerType(a.kind, true), a, b);
}

Operand Code::equal(Operand a, Operand b) {
  if (a.isImmediate && b.isImmediate) return truth(a.value == b.value);
  if (a.kind == Kind::Pred) return invert(bitXor(a, b));
  return compute(Kind::Pred, inst::Compare{Relation::Identical}, {a, b});
}

Operand Code::select(Operand condition, Operand ifTrue, Operand ifFalse) {
  if (condition.is(1) || ifTrue == ifFalse) return ifTrue;
  if (condition.is(0)) return ifFalse;
  if (ifTrue.kind == Kind::Pred) return bitOr(bitAnd(condition, ifTrue), bitAnd(invert(condition), ifFalse));
  return compute(ifTrue.kind, inst::Select{}, {ifTrue, ifFalse, condition});
}

Operand Code::widen(Operand a, bool isSigned) {
  if (a.isImmediate) return imm64(isSigned ? a.value : static_cast<uint32_t>(a.value));
  const Operand wide = compute(Kind::B64, inst::Resize{isSigned}, {a});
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
  return a.isImmediate ? imm(a.value) : resize(Kind::B32, a);
}

}  // namespace despina::gpu
