#include "analysis/integers.h"

#include <algorithm>
#include <bit>

namespace despina::analysis {

using namespace ir;

namespace {

/// Past these sizes a scalar stays one symbol, so that repeated squaring cannot blow up.
constexpr size_t kMostTerms = 24;
constexpr size_t kMostFactors = 96;

int64_t capped(int64_t divisor) { return std::min(divisor, Integers::kLargestDivisor); }

int64_t divisorOfConstant(uint64_t bits) {
  return int64_t{1} << std::countr_zero(bits | static_cast<uint64_t>(Integers::kLargestDivisor));
}

}  // namespace

Polynomial Integers::exact(ValueId scalar) {
  const Polynomial& polynomial = congruent(scalar);
  const DType dtype = fn_.dtype(scalar);
  return bitWidth(dtype) == 64 || range(polynomial).fits(dtype) ? polynomial : Polynomial::symbol(scalar);
}

const Polynomial& Integers::congruent(ValueId scalar) {
  std::optional<Polynomial>& known = polynomials_[scalar];
  if (!known) {
    known = expand(scalar);
    if (known->terms().size() > kMostTerms || known->symbols().size() > kMostFactors) {
      known = Polynomial::symbol(scalar);
    }
  }
  return *known;
}

Polynomial Integers::expand(ValueId scalar) {
  if (const std::optional<int64_t> constant = fn_.constantInteger(scalar)) return *constant;
  const Op* op = fn_.definer(scalar);
  const DType dtype = fn_.dtype(scalar);
  if (!op || dtype == DType::I1) return Polynomial::symbol(scalar);
  const auto operand = [&](int i) -> const Polynomial& { return congruent(op->operands[i]); };
  switch (op->kind) {
    case OpKind::Add: return operand(0) + operand(1);
    case OpKind::Sub: return operand(0) - operand(1);
    case OpKind::Mul: return operand(0) * operand(1);
    case OpKind::Neg: return operand(0) * -1;
    case OpKind::Offset: return operand(0) + exact(op->operands[1]) * op->attributes.scale;
    case OpKind::Shl:
      if (const auto count = fn_.constantBits(op->operands[1]); count && *count < 63) {
        return operand(0) * (int64_t{1} << *count);
      }
      break;
    case OpKind::Cast:
      if (const DType from = fn_.dtype(op->operands[0]); isInteger(from)) {
        return bitWidth(from) < bitWidth(dtype) ? exact(op->operands[0]) : operand(0);
      }
      break;
    case OpKind::Hint:
      // A hint that tells us something must stay in sight.
      if (divisor(op->operands[0]) >= divisor(scalar)) return operand(0);
      break;
    default: break;
  }
  return Polynomial::symbol(scalar);
}

int64_t Integers::divisor(ValueId value) {
  if (divisors_[value] != 0) return divisors_[value];
  int64_t found = 1;
  if (const std::optional<int> parameter = fn_.parameterIndex(value)) {
    found = fn_.parameters[*parameter].facts.divisor;
  } else if (const Values sources = structure_.sources(value); !sources.empty()) {
    found = carriedDivisor(value, sources);
  } else if (const Op* op = fn_.definer(value); op && !isFloat(fn_.dtype(value))) {
    found = capped(divisorOf(*op));
  }
  trail_.push_back(value);
  return divisors_[value] = found;
}

/// Guesses that a carried value keeps the divisor it starts with, and lowers the guess until it holds.
int64_t Integers::carriedDivisor(ValueId value, const Values& sources) {
  for (int64_t guess = divisor(sources[0]);;) {
    const size_t mark = trail_.size();
    divisors_[value] = guess;
    const int64_t next = divisor(sources[1]);
    if (next >= guess) return guess;
    guess = next;
    for (; trail_.size() > mark; trail_.pop_back()) divisors_[trail_.back()] = 0;
  }
}

int64_t Integers::divisorOf(const Op& op) {
  const auto operand = [&](int i) { return divisor(op.operands[i]); };
  switch (op.kind) {
    case OpKind::Constant: return divisorOfConstant(op.attributes.bits);
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Min:
    case OpKind::Max:
    case OpKind::Or:
    case OpKind::Xor:
    case OpKind::Rem: return std::min(operand(0), operand(1));
    case OpKind::And: return std::max(operand(0), operand(1));
    case OpKind::Mul: return operand(0) * operand(1);
    case OpKind::Select: return std::min(operand(1), operand(2));
    case OpKind::Offset: return std::min(operand(0), operand(1) * divisorOfConstant(op.attributes.scale));
    case OpKind::Shl: return operand(0) << std::min<uint64_t>(fn_.constantBits(op.operands[1]).value_or(0), 20);
    case OpKind::Div: {
      const uint64_t by = fn_.constantBits(op.operands[1]).value_or(0);
      return std::has_single_bit(by) && by <= operand(0) ? operand(0) / static_cast<int64_t>(by) : 1;
    }
    case OpKind::Cast:
    case OpKind::Bitcast: return fn_.dtype(op.result()) == DType::I1 ? 1 : operand(0);
    case OpKind::Neg:
    case OpKind::View:
    case OpKind::Reshape: return operand(0);
    case OpKind::Hint: {
      // On a tile, `multiple` speaks only of the starts of runs.
      const bool applies = fn_.type(op.result()).isScalar() && !op.attributes.multiple.empty();
      return std::max(operand(0), applies ? divisorOfConstant(op.attributes.multiple[0]) : 1);
    }
    default: return 1;
  }
}

int64_t Integers::divisor(const Polynomial& polynomial) {
  int64_t common = kLargestDivisor;
  for (const Polynomial::Term& term : polynomial.terms()) {
    int64_t product = divisorOfConstant(term.coefficient);
    for (const ValueId factor : term.factors) product = capped(product * divisor(factor));
    common = std::min(common, product);
  }
  return common;
}

Range Integers::range(ValueId value) {
  std::optional<Range>& known = ranges_[value];
  if (!known) {
    const DType dtype = fn_.dtype(value);
    const Op* op = fn_.definer(value);
    const Range found = !isInteger(dtype) || dtype == DType::U64 ? Range{} : op ? rangeOf(*op) : rangeOfArgument(value);
    known = found.fits(dtype) ? found : Range::of(dtype);
  }
  return *known;
}

Range Integers::rangeOfArgument(ValueId value) {
  if (const std::optional<int> parameter = fn_.parameterIndex(value)) {
    return fn_.parameters[*parameter].facts.isNonNegative ? Range{0, Range::of(fn_.dtype(value)).high} : Range{};
  }
  const BlockId block = structure_.blockOf(value);
  const OpId owner = structure_.ownerOf(block);
  if (owner == kNoOp || fn_.op(owner).kind != OpKind::For || fn_.block(block).arguments[0] != value) return {};
  return {0, std::max<int64_t>(range(fn_.op(owner).operands[0]).high, 1) - 1};
}

Range Integers::rangeOf(const Op& op) {
  const auto operand = [&](int i) { return range(op.operands[i]); };
  constexpr Range kMinusOne{-1, -1};
  switch (op.kind) {
    case OpKind::Constant: {
      const int64_t value = fn_.constantInteger(op.result()).value_or(0);
      return {value, value};
    }
    case OpKind::Iota: return {0, fn_.shape(op.result())[0] - 1};
    case OpKind::ProgramId: return {0, INT32_MAX - 1};
    case OpKind::NumPrograms: return {1, INT32_MAX};
    case OpKind::Add: return operand(0) + operand(1);
    case OpKind::Sub: return operand(0) + operand(1) * kMinusOne;
    case OpKind::Mul: return operand(0) * operand(1);
    case OpKind::Neg: return operand(0) * kMinusOne;
    case OpKind::Min: return {std::min(operand(0).low, operand(1).low), std::min(operand(0).high, operand(1).high)};
    case OpKind::Max: return {std::max(operand(0).low, operand(1).low), std::max(operand(0).high, operand(1).high)};
    case OpKind::Select: return operand(1) | operand(2);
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
    case OpKind::Shr:
      if (const auto count = fn_.constantBits(op.operands[1]); count && *count < 64) {
        return {operand(0).low >> *count, operand(0).high >> *count};
      }
      return {};
    case OpKind::Cast: return fn_.dtype(op.result()) == DType::I1 ? Range{} : operand(0);
    case OpKind::Hint:
    case OpKind::View:
    case OpKind::Reshape: return operand(0);
    default: return {};
  }
}

Range Integers::range(const Polynomial& polynomial) {
  Range sum{0, 0};
  for (const Polynomial::Term& term : polynomial.terms()) {
    Range product{term.coefficient, term.coefficient};
    for (const ValueId factor : term.factors) product = product * range(factor);
    sum = sum + product;
  }
  return sum;
}

}  // namespace despina::analysis
