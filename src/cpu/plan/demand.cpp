#include "cpu/plan/demand.h"

#include "ir/access.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// Widens `known` to take in `more`, and says whether that changed it.
bool widen(std::optional<Demand::Ends>& known, const Demand::Ends& more) {
  if (!known) {
    known = more;
    return true;
  }
  bool changed = false;
  for (size_t axis = 0; axis < more.size(); ++axis) {
    ValueId& end = (*known)[axis];
    if (end == more[axis] || end == kNoValue) continue;
    end = kNoValue;
    changed = true;
  }
  return changed;
}

}  // namespace

Demand::Demand(const Function& fn, const analysis::Structure& structure, const Order& order)
    : fn_(fn), structure_(structure), order_(order) {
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
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    ValueId& end = ends[axis];
    if (end == kNoValue) continue;
    if (shape[axis] == 1 || fn_.constantInteger(end) >= shape[axis] || !order_.isComputableAt(end, place))
      end = kNoValue;
  }
  changed_ |= widen(ends_[value], ends);
}

void Demand::needAll(ValueId value) { need(value, Ends(fn_.shape(value).size(), kNoValue)); }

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
  if (ends && op.kind == OpKind::Reduce) ends->insert(ends->begin() + op.attributes.axis, kNoValue);
  if (ends && op.attributes.reverse) (*ends)[op.attributes.axis] = kNoValue;
  return ends;
}

void Demand::visitAccess(const Op& op) {
  Ends ends(fn_.shape(op.operands[2]).size(), kNoValue);
  if (op.kind == OpKind::Store) {
    const Access access = Access::of(op);
    for (size_t axis = 0; axis < access.box.size(); ++axis) ends[axis] = access.box[axis].end;
  }
  for (const ValueId operand : op.operands) need(operand, ends);
}

void Demand::visitDot(const Op& op, const Ends& ends) {
  Ends rows = ends;
  Ends columns = ends;
  rows.back() = kNoValue;
  columns[ends.size() - 2] = kNoValue;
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
      for (const int axis : op.attributes.axes) moved.push_back((*ends)[axis]);
      return need(op.operands[0], moved);
    }
    case OpKind::Reshape: return needAll(op.operands[0]);
    case OpKind::Gather: needAll(op.operands[0]); return need(op.operands[1], *ends);
    case OpKind::Dot: return visitDot(op, *ends);
    case OpKind::Join: ends->pop_back(); break;
    case OpKind::Split: ends->push_back(kNoValue); break;
    default: break;
  }
  for (const ValueId operand : op.operands) need(operand, *ends);
}

}  // namespace despina::cpu
