#include "analysis/integers.h"

#include <algorithm>

namespace despina::analysis {

using namespace ir;

namespace {

/// Past these sizes a scalar stays one symbol, so that repeated squaring cannot blow up.
constexpr size_t kMostTerms = 24;
constexpr size_t kMostFactors = 96;

bool isTooLarge(const Polynomial& polynomial) {
  return polynomial.terms().size() > kMostTerms || polynomial.symbols().size() > kMostFactors;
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
    if (isTooLarge(*known)) known = Polynomial::symbol(scalar);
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
    case OpKind::Add: {
      const Polynomial sum = operand(0) + operand(1);
      const auto isCounter = [&](ValueId symbol) { return loopCountedBy(symbol) != nullptr; };
      if (dtype != DType::I32 || std::ranges::none_of(operand(1).symbols(), isCounter)) return sum;
      // A loop's variable cannot wrap on its way from the start, even if the start has.
      const Polynomial fromStart = exact(op->operands[0]) + operand(1);
      return range(fromStart).fits(dtype) ? fromStart : sum;
    }
    case OpKind::Sub: return operand(0) - operand(1);
    case OpKind::Mul: return operand(0) * operand(1);
    case OpKind::Neg: return operand(0) * -1;
    case OpKind::Offset: return operand(0) + exact(op->operands[1]) * op->scale();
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

Polynomial Integers::lowBits(const Polynomial& polynomial) {
  Polynomial sum;
  for (const Polynomial::Term& term : polynomial.terms()) {
    Polynomial product = term.coefficient;
    for (const ValueId factor : term.factors) {
      product = product * lowBitsOfSymbol(factor);
      if (isTooLarge(product)) return polynomial;
    }
    sum = sum + product;
  }
  return sum;
}

const Polynomial& Integers::lowBitsOfSymbol(ValueId symbol) {
  if (const auto found = lowBits_.find(symbol); found != lowBits_.end()) return found->second;
  Polynomial found = Polynomial::symbol(symbol);
  if (bitWidth(fn_.dtype(symbol)) >= 32) {
    const Op* hint = fn_.definer(symbol, OpKind::Hint);
    const Polynomial& parts = congruent(hint ? hint->operands[0] : symbol);
    if (parts != found) found = lowBits(parts);
  }
  return lowBits_[symbol] = isTooLarge(found) ? Polynomial::symbol(symbol) : found;
}

/// `x + 64` may wrap, but only downwards.
Polynomial Integers::atMost(ValueId scalar) {
  const Polynomial value = exact(scalar);
  Polynomial bound = value;
  for (const Polynomial::Term& term : value.terms()) {
    if (term.coefficient < 0 || term.factors.size() != 1 || fn_.dtype(term.factors[0]) != DType::I32) continue;
    ValueId base = term.factors[0];
    int64_t added = 0;
    for (const Op* op = fn_.definer(base); op && (op->kind == OpKind::Add || op->kind == OpKind::Sub);
         op = fn_.definer(base)) {
      const std::optional<int64_t> constant = fn_.constantInteger(op->operands[1]);
      if (!constant) break;
      added += op->kind == OpKind::Add ? *constant : -*constant;
      base = op->operands[0];
    }
    if (added > 0) bound = bound + (exact(base) + added - Polynomial::symbol(term.factors[0])) * term.coefficient;
  }
  return bound;
}

}  // namespace despina::analysis
