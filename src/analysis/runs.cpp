#include "analysis/runs.h"

#include <algorithm>
#include <bit>

namespace despina::analysis {

using namespace ir;

namespace {

constexpr int64_t kLargest = Integers::kLargestDivisor;

std::optional<Run> scaled(std::optional<Run> run, int64_t factor) {
  if (!run || factor < -kLargest || factor > kLargest || run->step < -kLargest || run->step > kLargest) return {};
  const int64_t twos = int64_t{1} << std::countr_zero(static_cast<uint64_t>(factor | kLargest));
  return Run{run->step * factor, std::min(run->divisor * twos, kLargest)};
}

std::optional<Run> sum(std::optional<Run> a, std::optional<Run> b) {
  return a && b ? std::optional(Run{a->step + b->step, std::min(a->divisor, b->divisor)}) : std::nullopt;
}

}  // namespace

std::optional<Run> Runs::along(ValueId value, int axis) {
  const Type& type = fn_.type(value);
  const Run even{0, integers_.divisor(value)};
  if (type.isScalar() || type.shape[axis] == 1 || length_ == 1 || fn_.constantBits(value)) return even;
  const Op* op = fn_.definer(value);
  if (!op) return std::nullopt;
  if (const auto found = known_.find({value, axis}); found != known_.end()) return found->second;

  const auto isEven = [&](ValueId operand) {
    const std::optional<Run> run = along(operand, axis);
    return run && run->step == 0;
  };
  std::optional<Run> run = even;
  if (!isElementwise(op->kind) || !std::all_of(op->operands.begin(), op->operands.end(), isEven))
    run = derive(*op, axis);
  return known_[{value, axis}] = run;
}

std::optional<Run> Runs::derive(const Op& op, int axis) {
  const auto operand = [&](int i) { return along(op.operands[i], axis); };
  if (isFloat(fn_.dtype(op.result()))) return std::nullopt;
  switch (op.kind) {
    case OpKind::Iota: return Run{1, length_};
    case OpKind::View: {
      const std::vector<int>& axes = op.axes();
      const auto source = std::find(axes.begin(), axes.end(), axis);
      if (source == axes.end()) return Run{0, integers_.divisor(op.operands[0])};
      return along(op.operands[0], static_cast<int>(source - axes.begin()));
    }
    case OpKind::Add: return sum(operand(0), operand(1));
    case OpKind::Sub: return sum(operand(0), scaled(operand(1), -1));
    case OpKind::Offset: return sum(operand(0), scaled(operand(1), op.scale()));
    case OpKind::Mul:
      for (const int side : {0, 1}) {
        if (const auto factor = fn_.constantInteger(op.operands[side])) return scaled(operand(1 - side), *factor);
      }
      return std::nullopt;
    case OpKind::Select: {
      const std::optional<Run> condition = operand(0);
      const std::optional<Run> first = operand(1);
      const std::optional<Run> second = operand(2);
      if (!condition || condition->step != 0 || !first || !second || first->step != second->step) return std::nullopt;
      return Run{first->step, std::min(first->divisor, second->divisor)};
    }
    case OpKind::Hint: {
      const HintAttributes& hint = op.hint();
      std::optional<Run> run = operand(0);
      if (!hint.constancy.empty() && hint.constancy[axis] % length_ == 0) return Run{};
      if (fn_.dtype(op.result()) == DType::Pointer) {
        // Longer runs start at the multiple; the groups within them, a whole number of groups further on.
        if (run && run->step > 0 && !hint.multiple.empty() && std::has_single_bit<uint64_t>(run->step)) {
          run->divisor = std::max(run->divisor,
                                  std::min<int64_t>(hint.multiple[axis] & -hint.multiple[axis], run->step * length_));
        }
        return run;
      }
      if (!run && !hint.contiguous.empty() && hint.contiguous[axis] % length_ == 0) run = Run{1, multipleOf(op, axis)};
      if (run && run->step == 1) run->divisor = std::max(run->divisor, multipleOf(op, axis));
      return run;
    }
    default: return deriveFromRamp(op, axis);
  }
}

/// What a chain of hints promises about the start of each group.
int64_t Runs::multipleOf(const Op& hint, int axis) const {
  const Op* inner = fn_.definer(hint.operands[0], OpKind::Hint);
  const std::vector<int>& multiple = hint.hint().multiple;
  const int64_t own = multiple.empty() ? 1 : std::max(multiple[axis], 1);
  return std::max(std::min(own & -own, length_), inner ? multipleOf(*inner, axis) : 1);
}

/// Rules for operations on groups that count up from a multiple of their length, and so straddle no other multiple.
std::optional<Run> Runs::deriveFromRamp(const Op& op, int axis) {
  if (!isElementwise(op.kind) || !isInteger(fn_.dtype(op.operands[0]))) return std::nullopt;
  const auto is = [&](int i, int64_t step) {
    const std::optional<Run> run = along(op.operands[i], axis);
    return run && run->step == step && run->divisor >= length_;
  };
  if (op.kind == OpKind::Le && is(0, 0) && is(1, 1)) return Run{};
  if (!is(0, 1)) return std::nullopt;
  const Run ramp{1, length_};
  switch (op.kind) {
    case OpKind::Cast: return fn_.dtype(op.result()) == DType::I1 ? std::nullopt : along(op.operands[0], axis);
    case OpKind::Lt: return is(1, 0) ? std::optional(Run{}) : std::nullopt;
    case OpKind::Div: return is(1, 0) && isNonNegative(op.operands[0]) ? std::optional(Run{}) : std::nullopt;
    case OpKind::Rem: return is(1, 0) && isNonNegative(op.operands[0]) ? std::optional(ramp) : std::nullopt;
    case OpKind::And: {
      const std::optional<uint64_t> mask = fn_.constantBits(op.operands[1]);
      return mask && (*mask + 1) % length_ == 0 ? std::optional(ramp) : std::nullopt;
    }
    case OpKind::Shr:
      return fn_.constantBits(op.operands[1]) >= std::countr_zero<uint64_t>(length_) ? std::optional(Run{})
                                                                                     : std::nullopt;
    default: return std::nullopt;
  }
}

/// `//` and `%` truncate, so their runs break below zero. The usual `program_id * BLOCK + arange` would get there only
/// in a grid that covers 2^31 elements; with tensors that large it has been widened, and its range settles the matter.
bool Runs::isNonNegative(ValueId value) {
  if (integers_.range(value).isNonNegative()) return true;
  const Op* op = fn_.definer(value);
  if (!op) return false;
  const auto isTileSize = [&](ValueId each) {
    constexpr int64_t kLargestTile = 1 << 16;
    return integers_.range(each).isNonNegative() && integers_.range(each).high <= kLargestTile;
  };
  switch (op->kind) {
    case OpKind::Mul:
      return (fn_.definer(op->operands[0], OpKind::ProgramId) && isTileSize(op->operands[1])) ||
             (fn_.definer(op->operands[1], OpKind::ProgramId) && isTileSize(op->operands[0]));
    case OpKind::Add:
      if (isTileSize(op->operands[0])) return isNonNegative(op->operands[1]);
      return isTileSize(op->operands[1]) && isNonNegative(op->operands[0]);
    case OpKind::Div: return integers_.range(op->operands[1]).isNonNegative() && isNonNegative(op->operands[0]);
    case OpKind::Cast:
      return fn_.dtype(op->result()) == DType::I64 && isSigned(fn_.dtype(op->operands[0])) &&
             isNonNegative(op->operands[0]);
    case OpKind::Rem:
    case OpKind::Hint:
    case OpKind::View: return isNonNegative(op->operands[0]);
    default: return false;
  }
}

}  // namespace despina::analysis
