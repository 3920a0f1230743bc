#include "cpu/plan/tails.h"

#include <algorithm>

#include "ir/access.h"
#include "ir/combiner.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr size_t kMostStarts = 4;

std::optional<Tails::Starts> laterOf(std::optional<Tails::Starts> a, const std::optional<Tails::Starts>& b) {
  if (!a || !b) return std::nullopt;
  for (const Bound& start : *b) {
    if (std::find(a->begin(), a->end(), start) == a->end()) a->push_back(start);
  }
  return a->size() <= kMostStarts ? a : std::nullopt;
}

/// The axis of a view's operand that runs along `axis` of its result; -1 if the values repeat along that.
int sourceAxis(const Function& fn, const Op& view, int axis) {
  const std::vector<int>& axes = view.axes();
  const auto source = static_cast<int>(std::find(axes.begin(), axes.end(), axis) - axes.begin());
  return source < axes.size() && fn.shape(view.operands[0])[source] > 1 ? source : -1;
}

/// The scalar or the constant that fills the tile, if there is one.
std::optional<ValueId> fillerOf(const Function& fn, ValueId tile) {
  while (const Op* view = fn.definer(tile, OpKind::View)) tile = view->operands[0];
  return fn.type(tile).isScalar() || fn.constantBits(tile) ? std::optional(tile) : std::nullopt;
}

}  // namespace

Tails::Tails(const Function& fn, const Order& order) : fn_(fn) {
  for (const OpId id : order.ops()) {
    const Op& op = fn.op(id);
    if (op.results.size() != 1) continue;
    for (int axis = 0; axis < fn.type(op.result()).rank(); ++axis) starts_[op.result()].push_back(find(op, axis));
  }
}

std::optional<Tails::Starts> Tails::of(ValueId value, int axis) const {
  if (fn_.type(value).isScalar() || fn_.shape(value)[axis] == 1) return Starts{};
  return starts_[value].empty() ? std::nullopt : starts_[value][axis];
}

std::optional<Tails::Starts> Tails::find(const Op& op, int axis) const {
  if (op.kind == OpKind::Constant) return Starts{};
  if (op.kind == OpKind::View) {
    const int source = sourceAxis(fn_, op, axis);
    return source < 0 ? Starts{} : of(op.operands[0], source);
  }
  if (op.kind == OpKind::Load) {
    const Access access = Access::of(op);
    if (access.box.empty() || fn_.constantInteger(access.box[axis].end) >= fn_.shape(op.result())[axis])
      return std::nullopt;
    return laterOf(Starts{{access.box[axis].end}}, of(access.value, axis));
  }
  if (op.kind == OpKind::Reduce) return of(op.operands[0], axis < op.axis() ? axis : axis + 1);
  if (!isElementwise(op.kind)) return std::nullopt;
  if (std::optional<Starts> bound = findInComparison(op, axis)) return bound;
  std::optional<Starts> starts = Starts{};
  for (const ValueId operand : op.operands) starts = laterOf(starts, of(operand, axis));
  return starts;
}

/// `i < n` and `n <= i` no longer change from n on; `i <= n` and `n < i` from the element after.
std::optional<Tails::Starts> Tails::findInComparison(const Op& op, int axis) const {
  if ((op.kind != OpKind::Lt && op.kind != OpKind::Le) || !isSigned(fn_.dtype(op.operands[0]))) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<ValueId> origin = originOfCount(op.operands[side], axis);
    const std::optional<ValueId> limit = fillerOf(fn_, op.operands[1 - side]);
    if (origin && limit) return Starts{{*limit, *origin, (op.kind == OpKind::Lt) == (side == 0) ? 0 : 1}};
  }
  return std::nullopt;
}

/// If each element is its index along the axis, kNoValue; if it is that plus an i32, that i32.
std::optional<ValueId> Tails::originOfCount(ValueId tile, int axis) const {
  const Op* op = fn_.definer(tile);
  if (!op) return std::nullopt;
  if (op->kind == OpKind::Iota) return kNoValue;
  if (op->kind == OpKind::View) {
    const int source = sourceAxis(fn_, *op, axis);
    return source < 0 ? std::nullopt : originOfCount(op->operands[0], source);
  }
  if (op->kind == OpKind::Cast && fn_.dtype(tile) == DType::I64 && originOfCount(op->operands[0], axis) == kNoValue)
    return kNoValue;
  if (op->kind != OpKind::Add || fn_.dtype(tile) != DType::I32) return std::nullopt;
  for (const int side : {0, 1}) {
    const std::optional<ValueId> origin = fillerOf(fn_, op->operands[side]);
    if (origin) return originOfCount(op->operands[1 - side], axis) == kNoValue ? origin : std::nullopt;
  }
  return std::nullopt;
}

std::optional<Tails::Starts> Tails::ofReduction(const Op& op) const {
  const std::optional<OpKind> combiner = op.kind == OpKind::Reduce ? simpleCombiner(fn_, op) : std::nullopt;
  if (!combiner || combiner == OpKind::Mul || combiner == OpKind::Xor) return std::nullopt;
  // A sum multiplies by the tail's length, which a narrow float could not hold.
  const DType type = fn_.dtype(op.operands[0]);
  if (combiner == OpKind::Add && bitWidth(type) < (isFloat(type) ? 32 : 8)) return std::nullopt;
  const std::optional<Starts> starts = of(op.operands[0], op.axis());
  return starts && !starts->empty() ? starts : std::nullopt;
}

}  // namespace despina::cpu
