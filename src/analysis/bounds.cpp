// The part of Integers that finds the range of a value.

#include <algorithm>

#include "analysis/integers.h"

namespace despina::analysis {

using namespace ir;

namespace {

constexpr Range kMinusOne{-1, -1};

Range absolute(Range range) {
  if (range.isNonNegative() || range.low == Range{}.low) return range.isNonNegative() ? range : Range{};
  return {0, std::max(-range.low, range.high)};
}

}  // namespace

Range Integers::range(ValueId value) {
  std::optional<Range>& known = ranges_[value];
  if (!known) {
    const DType dtype = fn_.dtype(value);
    const Op* op = fn_.definer(value);
    const Range found = !isInteger(dtype) || dtype == DType::U64 ? Range{} : op ? rangeOf(*op) : rangeOfArgument(value);
    known = found.fits(dtype) ? found : Range::of(dtype);
    if (dtype == DType::I32 && known->high == INT32_MAX) known->high &= -divisor(value);
  }
  return *known;
}

Range Integers::rangeOfArgument(ValueId value) {
  if (const std::optional<int> parameter = fn_.parameterIndex(value)) {
    const Facts& facts = fn_.parameters[*parameter].facts;
    Range known = Range::of(fn_.dtype(value));
    if (facts.isNonNegative) known.low = 0;
    return facts.isModerate ? known & Range{-kModerateLimit, kModerateLimit} : known;
  }
  const Op* loop = loopCountedBy(value);
  return loop ? Range{0, std::max<int64_t>(range(loop->operands[0]).high, 1) - 1} : Range{};
}

const Op* Integers::loopCountedBy(ValueId value) const {
  if (fn_.definer(value)) return nullptr;
  const BlockId block = structure_.blockOf(value);
  const OpId owner = structure_.ownerOf(block);
  const bool counts = owner != kNoOp && fn_.op(owner).kind == OpKind::For && fn_.block(block).arguments[0] == value;
  return counts ? &fn_.op(owner) : nullptr;
}

Range Integers::rangeOfComparison(const Op& op) {
  if (!isInteger(fn_.dtype(op.operands[0])) || fn_.dtype(op.operands[0]) == DType::U64) return {0, 1};
  const Range left = range(op.operands[0]);
  const Range right = range(op.operands[1]);
  if (op.kind == OpKind::Lt) return {left.high < right.low ? 1 : 0, left.low < right.high ? 1 : 0};
  return {left.high <= right.low ? 1 : 0, left.low <= right.high ? 1 : 0};
}

Range Integers::rangeOf(const Op& op) {
  const auto operand = [&](int i) { return range(op.operands[i]); };
  switch (op.kind) {
    case OpKind::Constant: {
      const int64_t value = fn_.constantInteger(op.result()).value_or(0);
      return {value, value};
    }
    case OpKind::Iota: return {0, fn_.shape(op.result())[0] - 1};
    case OpKind::ProgramId: return {0, (op.grid().limit > 0 ? op.grid().limit : INT32_MAX) - 1};
    case OpKind::NumPrograms: return {1, INT32_MAX};
    case OpKind::Add: return operand(0) + operand(1);
    case OpKind::Sub: {
      const Range difference = operand(0) + operand(1) * kMinusOne;
      if (fn_.type(op.result()) != Type{DType::I64} || difference == Range{}) return difference;
      // The sides may have terms in common, as the bounds of a loop often do.
      return difference & Range{range(exact(op.result())).low, range(atMost(op.result())).high};
    }
    case OpKind::Mul: return operand(0) * operand(1);
    case OpKind::Neg: return operand(0) * kMinusOne;
    case OpKind::Min: return {std::min(operand(0).low, operand(1).low), std::min(operand(0).high, operand(1).high)};
    case OpKind::Max: return {std::max(operand(0).low, operand(1).low), std::max(operand(0).high, operand(1).high)};
    case OpKind::Abs: return absolute(operand(0));
    case OpKind::Lt:
    case OpKind::Le: return rangeOfComparison(op);
    case OpKind::Select:
      if (operand(0).low == operand(0).high) return operand(operand(0).low == 1 ? 1 : 2);
      return operand(1) | operand(2);
    case OpKind::Div:
      if (const Range by = operand(1); by.low > 0) {
        return Range{operand(0).low / by.low, operand(0).high / by.low} |
               Range{operand(0).low / by.high, operand(0).high / by.high};
      }
      return {};
    case OpKind::Rem:
      if (const Range by = operand(1); by.low > 0) return {operand(0).isNonNegative() ? 0 : 1 - by.high, by.high - 1};
      return {};
    case OpKind::And:
      if (operand(1).isNonNegative()) return {0, operand(1).high};
      return operand(0).isNonNegative() ? Range{0, operand(0).high} : Range{};
    case OpKind::Shl:
      if (const auto count = fn_.constantBits(op.operands[1]); count && *count < 63) {
        return operand(0) * Range{int64_t{1} << *count, int64_t{1} << *count};
      }
      return {};
    case OpKind::Shr:
      if (const auto count = fn_.constantBits(op.operands[1]); count && *count < 64) {
        return {operand(0).low >> *count, operand(0).high >> *count};
      }
      return {};
    case OpKind::Cast:
      return fn_.dtype(op.result()) != DType::I1 && isInteger(fn_.dtype(op.operands[0])) ? operand(0) : Range{};
    case OpKind::Hint:
    case OpKind::View:
    case OpKind::Reshape: return operand(0);
    default: return {};
  }
}

/// A loop's variable, `start + k * step`, stays below the loop's bound, which the ranges of its terms do not show. So
/// the polynomial is also taken at the first and the last step of the innermost loop in it.
Range Integers::range(const Polynomial& polynomial) {
  constexpr int64_t kSafe = int64_t{1} << 40;  // so that no coefficient below overflows
  const Range plain = rangeOfTerms(polynomial);
  ValueId counter = kNoValue;
  for (const ValueId symbol : polynomial.symbols()) {
    if (!loopCountedBy(symbol)) continue;
    if (counter == kNoValue || structure_.loopDepth(symbol) > structure_.loopDepth(counter)) counter = symbol;
  }
  if (counter == kNoValue || !plain.isWithin(kSafe)) return plain;

  const std::optional<Polynomial> slope = polynomial.slopeIn(counter);
  const std::optional<int64_t> rise = slope ? slope->constant() : std::nullopt;
  const auto& [distance, step] = lastStep(counter);
  if (!rise || *rise % step != 0) return plain;
  const int64_t scale = *rise / step;
  if (!(rangeOfTerms(distance) * Range{scale, scale}).isWithin(kSafe)) return plain;
  const Polynomial first = polynomial - Polynomial::symbol(counter) * *rise;
  return plain & (rangeOfTerms(first) | rangeOfTerms(first + distance * scale));
}

const Integers::LastStep& Integers::lastStep(ValueId counter) {
  if (const auto found = lastSteps_.find(counter); found != lastSteps_.end()) return found->second;
  const auto underlying = [&](ValueId value, OpKind kind) {
    const Polynomial polynomial = exact(value);
    const Values symbols = polynomial.symbols();
    return symbols.size() == 1 && polynomial == Polynomial::symbol(symbols[0]) ? fn_.definer(symbols[0], kind)
                                                                               : nullptr;
  };
  ValueId count = loopCountedBy(counter)->operands[0];
  // The count is positive wherever the counter has a value.
  if (const Op* clamp = underlying(count, OpKind::Max); clamp && fn_.constantInteger(clamp->operands[1]) == 0) {
    count = clamp->operands[0];
  }
  const Op* quotient = underlying(count, OpKind::Div);
  const int64_t step = quotient ? fn_.constantInteger(quotient->operands[1]).value_or(0) : 0;
  return lastSteps_[counter] =
             step > 0 ? LastStep{atMost(quotient->operands[0]) - step, step} : LastStep{atMost(count) - 1};
}

Range Integers::rangeOfTerms(const Polynomial& polynomial) {
  Range sum{0, 0};
  for (const Polynomial::Term& term : polynomial.terms()) {
    Range product{term.coefficient, term.coefficient};
    for (const ValueId factor : term.factors) product = product * range(factor);
    sum = sum + product;
  }
  return sum;
}

}  // namespace despina::analysis
