#pragma once

#include <map>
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
  /// A polynomial with the same low 32 bits, in which the symbols that stand for int32 arithmetic or for hints are
  /// expanded too. It shows how values that may have wrapped are related.
  Polynomial lowBits(const Polynomial& polynomial);

  /// A power of two that divides every element.
  int64_t divisor(ir::ValueId value);
  int64_t divisor(const Polynomial& polynomial);

  /// Holds every element.
  Range range(ir::ValueId value);
  Range range(const Polynomial& polynomial);

 private:
  /// Within its loop, `counter * step` is at most `distance`.
  struct LastStep {
    Polynomial distance;
    int64_t step = 1;
  };

  Polynomial expand(ir::ValueId scalar);
  const Polynomial& lowBitsOfSymbol(ir::ValueId symbol);
  Polynomial atMost(ir::ValueId scalar);

  void solveDivisors(ir::ValueId wanted);
  int64_t divisorFromInputs(ir::ValueId value);
  int64_t divisorOf(const ir::Op& op);

  Range rangeOf(const ir::Op& op);
  Range rangeOfArgument(ir::ValueId value);
  Range rangeOfComparison(const ir::Op& op);
  Range rangeOfTerms(const Polynomial& polynomial);
  const ir::Op* loopCountedBy(ir::ValueId value) const;
  const LastStep& lastStep(ir::ValueId counter);

  const ir::Function& fn_;
  const Structure& structure_;
  IdMap<ir::ValueId, std::optional<Polynomial>> polynomials_;
  IdMap<ir::ValueId, std::optional<Range>> ranges_;
  IdMap<ir::ValueId, int64_t> divisors_;
  std::map<ir::ValueId, Polynomial> lowBits_;
  std::map<ir::ValueId, LastStep> lastSteps_;
};

}  // namespace despina::analysis
