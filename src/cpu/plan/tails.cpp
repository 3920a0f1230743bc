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
  for (const ValueId start : *b) {
    if (std::find(a->begin(), a->end(), start) == a->end()) a->push_back(start);
  }
  return a->size() <= kMostStarts ? a : std::nullopt;
}

/// The axis of a view's operand that runs along `axis` of its result; -1 if the values repeat along that.
int sourceAxis(const Function& fn, const Op& view, int axis) {
  const std::vector<int>& axes = view.attributes.axes;
  const auto source = static_cast<int>(std::find(axes.begin(), axes.end(), axis) - axes.begin());
  return source < axes.size() && fn.shape(view.operands[0])[source] > 1 ? source : -1;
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
    return laterOf(Starts{access.box[axis].end}, of(access.value, axis));
  }
  if (!isElementwise(op.kind)) return std::nullopt;
  if (std::optional<Starts> bound = findInComparison(op, axis)) return bound;
  std::optional<Starts> starts = Starts{};
  for (const ValueId operand : op.operands) starts = laterOf(starts, of(operand, axis));
  return starts;
}

/// `i < n` and `n <= i` no longer change from n on.
std::optional<Tails::Starts> Tails::findInComparison(const Op& op, int axis) const {
  if ((op.kind != OpKind::Lt && op.kind != OpKind::Le) || !isSigned(fn_.dtype(op.operands[0]))) return std::nullopt;
  const int counter = op.kind == OpKind::Lt ? 0 : 1;
  if (!countsAlong(op.operands[counter], axis)) return std::nullopt;
  ValueId bound = op.operands[1 - counter];
  while (const Op* view = fn_.definer(bound, OpKind::View)) bound = view->operands[0];
  return fn_.type(bound).isScalar() || fn_.constantBits(bound) ? std::optional(Starts{bound}) : std::nullopt;
}

/// Whether each element is its own index along the axis.
bool Tails::countsAlong(ValueId tile, int axis) const {
  const Op* op = fn_.definer(tile);
  if (!op) return false;
  if (op->kind == OpKind::Cast && fn_.dtype(tile) == DType::I64) return countsAlong(op->operands[0], axis);
  if (op->kind != OpKind::View) return op->kind == OpKind::Iota;
  const int source = sourceAxis(fn_, *op, axis);
  return source >= 0 && countsAlong(op->operands[0], source);
}

std::optional<Tails::Starts> Tails::ofReduction(const Op& op) const {
  const std::optional<OpKind> combiner = op.kind == OpKind::Reduce ? simpleCombiner(fn_, op) : std::nullopt;
  if (!combiner || combiner == OpKind::Mul || combiner == OpKind::Xor) return std::nullopt;
  // A sum multiplies by the tail's length, which a narrow float could not hold.
  const DType type = fn_.dtype(op.operands[0]);
  if (combiner == OpKind::Add && bitWidth(type) < (isFloat(type) ? 32 : 8)) return std::nullopt;
  const std::optional<Starts> starts = of(op.operands[0], op.attributes.axis);
  return starts && !starts->empty() ? starts : std::nullopt;
}

}  // namespace despina::cpu
