#include "analysis/polynomial.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace despina::analysis {

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) terms_.push_back({{}, constant});
}

Polynomial Polynomial::symbol(ir::ValueId value) { return sum({{{value}, 1}}); }

Polynomial Polynomial::sum(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.factors < b.factors; });
  Polynomial result;
  for (Term& term : terms) {
    if (result.terms_.empty() || result.terms_.back().factors != term.factors) {
      result.terms_.push_back(std::move(term));
    } else {
      int64_t& total = result.terms_.back().coefficient;
      __builtin_add_overflow(total, term.coefficient, &total);
    }
  }
  std::erase_if(result.terms_, [](const Term& term) { return term.coefficient == 0; });
  return result;
}

std::optional<int64_t> Polynomial::constant() const {
  if (isZero()) return 0;
  if (terms_.size() == 1 && terms_[0].factors.empty()) return terms_[0].coefficient;
  return std::nullopt;
}

ir::Values Polynomial::symbols() const {
  ir::Values all;
  for (const Term& term : terms_) all.insert(all.end(), term.factors.begin(), term.factors.end());
  return all;
}

bool Polynomial::mentions(ir::ValueId value) const {
  const ir::Values all = symbols();
  return std::find(all.begin(), all.end(), value) != all.end();
}

std::optional<Polynomial> Polynomial::dividedBy(int64_t divisor) const {
  Polynomial result = *this;
  for (Term& term : result.terms_) {
    if (term.coefficient % divisor != 0) return std::nullopt;
    term.coefficient /= divisor;
  }
  return result;
}

std::optional<Polynomial> Polynomial::slopeIn(ir::ValueId value) const {
  std::vector<Term> slope;
  for (Term term : terms_) {
    const size_t power = std::erase(term.factors, value);
    if (power > 1) return std::nullopt;
    if (power == 1) slope.push_back(std::move(term));
  }
  return sum(std::move(slope));
}

Polynomial operator+(const Polynomial& left, const Polynomial& right) {
  if (left.isZero()) return right;
  if (right.isZero()) return left;
  std::vector<Polynomial::Term> terms = left.terms_;
  terms.insert(terms.end(), right.terms_.begin(), right.terms_.end());
  return Polynomial::sum(std::move(terms));
}

Polynomial operator-(const Polynomial& left, const Polynomial& right) { return left + right * -1; }

Polynomial operator*(const Polynomial& left, const Polynomial& right) {
  std::vector<Polynomial::Term> terms;
  for (const Polynomial::Term& a : left.terms_) {
    for (const Polynomial::Term& b : right.terms_) {
      Polynomial::Term& product = terms.emplace_back();
      __builtin_mul_overflow(a.coefficient, b.coefficient, &product.coefficient);
      std::merge(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                 std::back_inserter(product.factors));
    }
  }
  return Polynomial::sum(std::move(terms));
}

}  // namespace despina::analysis
