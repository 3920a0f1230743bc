#include "cpu/plan/demand.h"

#include <algorithm>

#include "ir/access.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr size_t kMostLimits = 6;

/// Widens `known` to take in `more`, and says whether that changed it.
bool widen(std::optional<Demand::Ends>& known, const Demand::Ends& more) {
  if (!known) {
    known = more;
    return true;
  }
  bool changed = false;
  for (size_t axis = 0; axis < more.size(); ++axis) {
    Demand::End& end = (*known)[axis];
    const size_t before = end.size();
    if (before == 0) continue;
    for (const Demand::Limit& limit : more[axis]) {
      if (std::find(end.begin(), end.end(), limit) == end.end()) end.push_back(limit);
    }
    if (more[axis].empty() || end.size() > kMostLimits) end.clear();
    changed |= end.size() != before;
  }
  return changed;
}

}  // namespace

Demand::Demand(const Function& fn, const analysis::Structure& structure, const Order& order, const Tails& tails)
    : fn_(fn), structure_(structure), order_(order), tails_(tails) {
  do {  // more than once only for values that loops carry
    changed_ = false;
    for (auto id = order.ops().rbegin(); id != order.ops().rend(); ++id) visit(*id);
  } while (changed_);
}

void Demand::need(ValueId value, Ends ends) {
  const Shape& shape = fn_.shape(value);
  if (shape.empty()) return;
  const OpId definer = fn_.definerId(value);
  const OpId place = definer != kNoOp ? definer : structure_.ownerOf(structure_.blockOf(value));
  const auto isKnown = [&](ValueId part) { return fn_.constantBits(part) || order_.isComputableAt(part, place); };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto isOfNoUse = [&](const Limit& limit) {
      const Bound& at = limit.at;
      if (at.origin == kNoValue && fn_.constantInteger(at.value) >= shape[axis]) return true;
      return !isKnown(at.value) || (at.origin != kNoValue && !isKnown(at.origin));
    };
    if (shape[axis] == 1 || std::any_of(ends[axis].begin(), ends[axis].end(), isOfNoUse)) ends[axis].clear();
  }
  changed_ |= widen(ends_[value], ends);
}

void Demand::needAll(ValueId value) { need(value, Ends(fn_.shape(value).size())); }

std::optional<Demand::Ends> Demand::ofResults(const Op& op) const {
  std::optional<Ends> all;
  for (const ValueId result : op.results) {
    if (fn_.type(result).isScalar()) return Ends{};
    if (const std::optional<Ends>& ends = of(result)) widen(all, *ends);
  }
  return all;
}

std::optional<Demand::Ends> Demand::ofCombination(const Op& op) const {
  std::optional<Ends> ends = ofResults(op);
  if (ends && op.kind == OpKind::Reduce) {
    End& end = *ends->emplace(ends->begin() + op.axis());
    for (const Bound& start : tails_.ofReduction(op).value_or(Tails::Starts{})) end.push_back({start, true});
  }
  if (ends && op.isReversed()) (*ends)[op.axis()].clear();
  return ends;
}

void Demand::visitAccess(const Op& op) {
  Ends ends(fn_.shape(op.operands[2]).size());
  if (op.kind == OpKind::Store) {
    const Access access = Access::of(op);
    for (size_t axis = 0; axis < access.box.size(); ++axis) ends[axis] = {Limit{{access.box[axis].end}}};
  }
  for (const ValueId operand : op.operands) need(operand, ends);
}

void Demand::visitDot(const Op& op, const Ends& ends) {
  Ends rows = ends;
  Ends columns = ends;
  rows.back().clear();
  columns[ends.size() - 2].clear();
  need(op.operands[0], rows);
  need(op.operands[1], columns);
  need(op.operands[2], ends);
}

void Demand::visit(OpId id) {
  const Op& op = fn_.op(id);
  const Family family = info(op.kind).family;
  if (family == Family::Control) {
    for (int i = 0; i < op.operands.size(); ++i) {
      for (const ValueId destination : structure_.destinations({id, i})) {
        if (const std::optional<Ends>& ends = of(destination)) need(op.operands[i], *ends);
      }
    }
    return;
  }
  if (family == Family::Memory && op.kind != OpKind::Load) return visitAccess(op);
  if (op.kind == OpKind::Print || op.kind == OpKind::Assert) {
    for (const ValueId operand : op.operands) needAll(operand);
    return;
  }
  std::optional<Ends> ends = op.regions.empty() ? ofResults(op) : ofCombination(op);
  if (!ends) return;
  switch (op.kind) {
    case OpKind::View: {
      Ends moved;
      for (const int axis : op.axes()) moved.push_back((*ends)[axis]);
      return need(op.operands[0], moved);
    }
    case OpKind::Histogram:
    case OpKind::Reshape: return needAll(op.operands[0]);
    case OpKind::Gather: needAll(op.operands[0]); return need(op.operands[1], *ends);
    case OpKind::Dot: return visitDot(op, *ends);
    case OpKind::Join: ends->pop_back(); break;
    case OpKind::Split: ends->emplace_back(); break;
    default: break;
  }
  for (const ValueId operand : op.operands) need(operand, *ends);
}

}  // namespace despina::cpu
