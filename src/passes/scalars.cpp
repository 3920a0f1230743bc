#include "passes/scalars.h"

#include <algorithm>
#include <utility>

namespace despina::passes {

using namespace ir;

ValueId Scalars::compute(Builder& out, const Polynomial& polynomial, DType dtype) {
  std::vector<Polynomial::Term> terms = polynomial.terms();
  for (Polynomial::Term& term : terms) {
    std::ranges::sort(term.factors, {}, [&](ValueId factor) { return std::pair(loopDepth(factor), factor); });
  }
  std::ranges::sort(terms, {}, [&](const Polynomial::Term& term) {
    return std::pair(term.factors.empty() ? 0 : loopDepth(term.factors.back()), term.factors);
  });

  ValueId total = kNoValue;
  for (const Polynomial::Term& term : terms) {
    ValueId product = out.integer({dtype}, term.coefficient);
    for (const ValueId factor : term.factors) product = out.binary(OpKind::Mul, product, out.cast(factor, dtype));
    total = total == kNoValue ? product : out.binary(OpKind::Add, total, product);
  }
  return total == kNoValue ? out.integer({dtype}, 0) : total;
}

Polynomial Scalars::wrap(Builder& out, const Polynomial& polynomial, DType dtype) {
  if (integers.range(polynomial).fits(dtype)) return polynomial;
  const ValueId value = compute(out, polynomial, dtype);
  const std::optional<int64_t> constant = fn_.constantInteger(value);
  return constant ? Polynomial(*constant) : Polynomial::symbol(value);
}

int Scalars::loopDepth(ValueId value) {
  if (value < firstNew_) return structure_.loopDepth(value);
  if (const auto found = depths_.find(value); found != depths_.end()) return found->second;
  int depth = 0;
  for (const ValueId operand : fn_.definer(value)->operands) depth = std::max(depth, loopDepth(operand));
  return depths_[value] = depth;
}

Polynomial Scalars::canonical(const Polynomial& polynomial) {
  std::vector<Polynomial::Term> terms = polynomial.terms();
  for (Polynomial::Term& term : terms) {
    for (ValueId& factor : term.factors) factor = representative(factor);
    std::ranges::sort(term.factors);
  }
  return Polynomial::sum(std::move(terms));
}

/// The first int32 that was seen to have the same bits.
ValueId Scalars::representative(ValueId symbol) {
  if (fn_.dtype(symbol) != DType::I32) return symbol;
  std::vector<std::pair<Values, int64_t>> key;
  const Polynomial bits = integers.lowBits(Polynomial::symbol(symbol));
  for (const Polynomial::Term& term : bits.terms()) key.emplace_back(term.factors, term.coefficient);
  return representatives_.try_emplace(std::move(key), symbol).first->second;
}

}  // namespace despina::passes
