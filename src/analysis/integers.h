#pragma once

#include <optional>
#include <vector>

#include "analysis/polynomial.h"
#include "analysis/range.h"
#include "analysis/structure.h"

namespace despina::analysis {

/// What can be proved about integers and addresses, worked out on demand. Values added to the function later may be
/// asked about too, as long as they involve no new control flow.
class Integers {
 public:
  Integers(const ir::Function& fn, const Structure& structure) : fn_(fn), structure_(structure) {}

  /// Divisors are reported up to this.
  static constexpr int64_t kLargestDivisor = int64_t{1} << 20;

  /// A scalar's value. Narrow arithmetic that might wrap stays one symbol.
  Polynomial exact(ir::ValueId scalar);
  /// A polynomial whose low bits, as many as the scalar has, are the scalar's.
  const Polynomial& congruent(ir::ValueId scalar);

  /// A power of two that divides every element.
  int64_t divisor(ir::ValueId value);
  int64_t divisor(const Polynomial& polynomial);

  /// Holds every element.
  Range range(ir::ValueId value);
  Range range(const Polynomial& polynomial);

 private:
  Polynomial expand(ir::ValueId scalar);
  int64_t divisorOf(const ir::Op& op);
  int64_t carriedDivisor(ir::ValueId value, const ir::Values& sources);
  Range rangeOf(const ir::Op& op);
  Range rangeOfArgument(ir::ValueId value);

  const ir::Function& fn_;
  const Structure& structure_;
  IdMap<ir::ValueId, std::optional<Polynomial>> polynomials_;
  IdMap<ir::ValueId, std::optional<Range>> ranges_;
  IdMap<ir::ValueId, int64_t> divisors_;
  /// The values in `divisors_`, oldest first, so that what rested on a wrong guess can be forgotten.
  ir::Values trail_;
};

}  // namespace despina::analysis
