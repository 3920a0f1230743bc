#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/op.h"

namespace despina::analysis {

/// A sum of products of scalar values, modulo 2^64. Each symbol stands for its value extended by its signedness, or
/// for its address. Terms are kept in one order, so equal polynomials compare equal.
class Polynomial {
 public:
  struct Term {
    ir::Values factors;  ///< sorted; empty in the constant term
    int64_t coefficient = 0;

    bool operator==(const Term&) const = default;
  };

  Polynomial(int64_t constant = 0);  // NOLINT(google-explicit-constructor): lets `p + 1` read as arithmetic
  static Polynomial symbol(ir::ValueId value);
  static Polynomial sum(std::vector<Term> terms);

  const std::vector<Term>& terms() const { return terms_; }
  bool isZero() const { return terms_.empty(); }
  std::optional<int64_t> constant() const;
  int64_t constantTerm() const { return !isZero() && terms_[0].factors.empty() ? terms_[0].coefficient : 0; }
  ir::Values symbols() const;
  bool mentions(ir::ValueId value) const;

  /// The quotient, if `divisor` divides every coefficient.
  std::optional<Polynomial> dividedBy(int64_t divisor) const;
  /// How much the polynomial grows when `value` grows by one, if it is linear in it.
  std::optional<Polynomial> slopeIn(ir::ValueId value) const;

  friend Polynomial operator+(const Polynomial& left, const Polynomial& right);
  friend Polynomial operator-(const Polynomial& left, const Polynomial& right);
  friend Polynomial operator*(const Polynomial& left, const Polynomial& right);
  bool operator==(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

}  // namespace despina::analysis
