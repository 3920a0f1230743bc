// The part of Integers that finds powers of two which divide a value.

#include <algorithm>
#include <bit>
#include <set>

#include "analysis/integers.h"

namespace despina::analysis {

using namespace ir;

namespace {

int64_t capped(int64_t divisor) { return std::min(divisor, Integers::kLargestDivisor); }

int64_t divisorOfConstant(uint64_t bits) {
  return int64_t{1} << std::countr_zero(bits | static_cast<uint64_t>(Integers::kLargestDivisor));
}

bool passesOnDivisors(const Function& fn, const Op& op) {
  return (isElementwise(op.kind) || info(op.kind).family == Family::Shape) && !isFloat(fn.dtype(op.result()));
}

}  // namespace

int64_t Integers::divisor(ValueId value) {
  if (divisors_[value] == 0) solveDivisors(value);
  return divisors_[value];
}

/// Loops make the values depend on each other in cycles. So this starts from the best case for all that `wanted`
/// depends on, and lowers each until they agree. None can be lowered more than 20 times.
void Integers::solveDivisors(ValueId wanted) {
  std::set<ValueId> stale;
  std::map<ValueId, Values> dependents;
  for (Values pending{wanted}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (divisors_[value] != 0) continue;
    divisors_[value] = kLargestDivisor;
    stale.insert(value);
    const Op* op = fn_.definer(value);
    for (const ValueId input : op&& passesOnDivisors(fn_, *op) ? op->operands : structure_.sources(value)) {
      dependents[input].push_back(value);
      pending.push_back(input);
    }
  }
  while (!stale.empty()) {
    const ValueId value = stale.extract(stale.begin()).value();
    const int64_t found = divisorFromInputs(value);
    if (found >= divisors_[value]) continue;
    divisors_[value] = found;
    stale.insert(dependents[value].begin(), dependents[value].end());
  }
}

int64_t Integers::divisorFromInputs(ValueId value) {
  if (isFloat(fn_.dtype(value))) return 1;
  if (const std::optional<int> parameter = fn_.parameterIndex(value)) return fn_.parameters[*parameter].facts.divisor;
  if (const Values sources = structure_.sources(value); !sources.empty()) {
    return std::min(divisor(sources[0]), divisor(sources[1]));
  }
  const Op* op = fn_.definer(value);
  return op ? capped(divisorOf(*op)) : 1;
}

int64_t Integers::divisorOf(const Op& op) {
  const auto operand = [&](int i) { return divisor(op.operands[i]); };
  switch (op.kind) {
    case OpKind::Constant: return divisorOfConstant(op.bits());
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
    case OpKind::Offset: return std::min(operand(0), operand(1) * divisorOfConstant(op.scale()));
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
      const bool applies = fn_.type(op.result()).isScalar() && !op.hint().multiple.empty();
      return std::max(operand(0), applies ? divisorOfConstant(op.hint().multiple[0]) : 1);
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

}  // namespace despina::analysis
