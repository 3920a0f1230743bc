#include "cpu/plan/fusion.h"

#include <algorithm>
#include <set>

#include "analysis/overlap.h"
#include "ir/access.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr int kCheap = 6;
constexpr int kDear = kCheap + 1;
/// Bounds the recursion that writes a fused loop's body.
constexpr int kMaxDepth = 200;

bool isFusible(const Op& op) {
  const Family family = info(op.kind).family;
  return family == Family::Source || family == Family::Shape || isElementwise(op.kind) ||
         (op.kind == OpKind::Load && !op.isVolatile());
}

bool broadcasts(const Function& fn, const Op& op, ValueId operand) {
  const ValueId whole = info(op.kind).family == Family::Memory ? op.operands[2]
                        : op.kind == OpKind::View              ? op.result()
                                                               : operand;
  return fn.type(operand).elementCount() < fn.type(whole).elementCount();
}

int ownCost(const Function& fn, const Op& op) {
  switch (op.kind) {
    case OpKind::Constant:
    case OpKind::View:
    case OpKind::Hint:
    case OpKind::Bitcast: return 0;
    case OpKind::Load: return contiguousAxis(fn, op) == innermostAxis(fn.shape(op.result())) ? 1 : kDear;
    case OpKind::Div:
    case OpKind::Rem:
    case OpKind::Sqrt:
    case OpKind::Math:
    case OpKind::Split:
    case OpKind::Gather: return kDear;
    default: return 1;
  }
}

/// Whether the store writes each element just where the load read it, and nowhere that another element is read.
bool updatesInPlace(const Function& fn, const Op& load, const Op& store) {
  const Shape& shape = fn.shape(load.result());
  return store.kind == OpKind::Store && shape.size() == 1 && shape == fn.shape(store.operands[2]) &&
         load.operands[0] == store.operands[0] && fn.type(load.operands[0]).isScalar() &&
         byteSize(fn.dtype(load.result())) == byteSize(fn.dtype(store.operands[2])) && contiguousAxis(fn, load) == 0 &&
         contiguousAxis(fn, store) == 0;
}

}  // namespace

int innermostAxis(const Shape& shape) {
  int axis = static_cast<int>(shape.size()) - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

int contiguousAxis(const Function& fn, const Op& op) {
  const Access access = Access::of(op);
  const Shape& pointers = fn.shape(access.pointer);
  for (int axis = static_cast<int>(access.box.size()) - 1; axis >= 0; --axis) {
    const bool hasOnePointer = pointers.empty() || pointers[axis] == 1;
    if (hasOnePointer && fn.shape(access.value)[axis] > 1 && fn.constantInteger(access.box[axis].stride) == 1)
      return axis;
  }
  return kNoAxis;
}

Fusion::Fusion(const Function& fn, const analysis::Structure& structure, const Order& order)
    : fn_(fn), structure_(structure), order_(order) {
  for (const ValueId parameter : fn.block(Function::body()).arguments) plans_[parameter].isKept = true;
  for (const OpId id : order.ops()) {
    estimate(fn.op(id));
    findGrain(fn.op(id));
    if (info(fn.op(id).kind).effect == Effect::Writes) writes_.push_back(order.position(id));
  }
  for (auto id = order.ops().rbegin(); id != order.ops().rend(); ++id) decide(*id);
  for (const OpId id : order.ops()) findGrain(fn.op(id));
}

int Fusion::grainAsOperand(ValueId value) const {
  return isKept(value) ? innermostAxis(fn_.shape(value)) : grain(value);
}

int Fusion::weigh(Values tiles) const {
  std::set<ValueId> seen;
  int weight = 0;
  while (!tiles.empty()) {
    const ValueId tile = tiles.back();
    tiles.pop_back();
    if (isKept(tile) || !seen.insert(tile).second) continue;
    const Op& op = *fn_.definer(tile);
    const bool gathers = op.kind == OpKind::Gather || (op.kind == OpKind::Load && contiguousAxis(fn_, op) == kNoAxis);
    weight += gathers ? 100 : std::min(ownCost(fn_, op), 1);
    tiles.insert(tiles.end(), op.operands.begin(), op.operands.end());
  }
  return weight;
}

void Fusion::estimate(const Op& op) {
  for (const BlockId region : op.regions) {
    for (const ValueId argument : fn_.block(region).arguments) plans_[argument].isKept = true;
  }
  // These reach into their operand at positions that only a buffer can follow.
  if (op.kind == OpKind::Reshape || op.kind == OpKind::Gather) plans_[op.operands[0]].isKept = true;
  // This goes element by element, but its operand can be computed in vectors.
  if (op.kind == OpKind::Histogram) plans_[op.source()].isKept = true;
  for (const ValueId result : op.results) {
    Plan& plan = plans_[result];
    plan.isKept = !isFusible(op) || fn_.type(result).isScalar();
    if (plan.isKept) continue;
    plan.cost = ownCost(fn_, op);
    for (const ValueId operand : op.operands) {
      if (fn_.type(operand).isScalar()) continue;
      const int cost = plans_[operand].cost;
      const bool isRead = isKept(operand) || (cost > kCheap && broadcasts(fn_, op, operand));
      plan.cost = std::min(plan.cost + (isRead ? 1 : cost), kDear);
    }
  }
}

void Fusion::findGrain(const Op& op) {
  if (!isFusible(op)) return;
  const int innermost = innermostAxis(fn_.shape(op.result()));
  int found = kNoAxis;
  if (op.kind == OpKind::Load) {
    found = contiguousAxis(fn_, op);
  } else if (op.kind == OpKind::View) {
    // A broadcast operand is small and read again and again, so it does not get to choose.
    const int axis = broadcasts(fn_, op, op.operands[0]) ? kNoAxis : grainAsOperand(op.operands[0]);
    found = axis == kNoAxis ? kNoAxis : op.axes()[axis];
  } else if (isElementwise(op.kind)) {
    for (const ValueId operand : op.operands) {
      const int axis = grainAsOperand(operand);
      if (axis != kNoAxis) found = found == kNoAxis || found == axis ? axis : innermost;
    }
  } else if (info(op.kind).family == Family::Shape) {
    found = innermost;
  }
  for (const ValueId result : op.results) plans_[result].grain = found;
}

bool Fusion::isOverwritten(OpId load, const Readers& readers) const {
  const Op& read = fn_.op(load);
  for (auto at = std::upper_bound(writes_.begin(), writes_.end(), order_.position(load));
       at != writes_.end() && *at <= readers.last; ++at) {
    const Op& write = fn_.op(order_.ops()[*at]);
    if (write.kind != OpKind::Store) return true;  // an atomic may be what lets another program write
    if (*at == readers.last && !readers.isBroadcast && updatesInPlace(fn_, read, write)) continue;
    if (analysis::mayOverlap(fn_, structure_, read.operands[0], write.operands[0])) return true;
  }
  return false;
}

bool Fusion::canFuse(OpId id, const Plan& plan) const {
  const Readers& readers = plan.readers;
  if (readers.depth > kMaxDepth) return false;
  if (fn_.op(id).kind == OpKind::Load && (readers.isInLoop || isOverwritten(id, readers))) return false;
  const bool isReadOnce = readers.loop != kManyLoops && !readers.isBroadcast && !readers.isInLoop;
  return isReadOnce || plan.cost <= kCheap;
}

void Fusion::decide(OpId id) {
  const Op& op = fn_.op(id);
  if (op.kind == OpKind::Assume) return;
  const int position = order_.position(id);
  const auto ownLoop = [&](size_t part) {
    return Readers{int64_t{position} << 32 | static_cast<int64_t>(part), position, position};
  };
  if (!isFusible(op)) {
    const bool isOneLoop =
        info(op.kind).family == Family::Memory || op.kind == OpKind::Reduce || op.kind == OpKind::Scan;
    for (size_t i = 0; i < op.operands.size(); ++i) addReaders(op.operands[i], id, ownLoop(isOneLoop ? 0 : i));
    return;
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    Plan& plan = plans_[op.results[i]];
    plan.isKept = plan.isKept || !canFuse(id, plan);
    Readers readers = plan.isKept ? ownLoop(i) : plan.readers;
    if (readers.loop == kNoLoop) continue;
    ++readers.depth;
    for (const ValueId operand : op.operands) {
      // An operand that runs across the others is turned round in a buffer first.
      const int axis = grainAsOperand(operand);
      if (isElementwise(op.kind) && axis != kNoAxis && axis != plan.grain) plans_[operand].isKept = true;
      addReaders(operand, id, readers);
    }
  }
}

void Fusion::addReaders(ValueId value, OpId user, Readers readers) {
  if (fn_.type(value).isScalar()) return;
  for (OpId inner = user; structure_.blockOf(inner) != structure_.blockOf(value);) {
    inner = structure_.parentOf(inner);
    if (fn_.op(inner).kind == OpKind::If) continue;
    readers.isInLoop = true;
    readers.last = std::max(readers.last, order_.end(inner));
  }
  Readers& all = plans_[value].readers;
  all.loop = all.loop == kNoLoop || all.loop == readers.loop ? readers.loop : kManyLoops;
  all.first = std::min(all.first, readers.first);
  all.last = std::max(all.last, readers.last);
  all.depth = std::max(all.depth, readers.depth);
  all.isBroadcast |= readers.isBroadcast || broadcasts(fn_, fn_.op(user), value);
  all.isInLoop |= readers.isInLoop;
}

}  // namespace despina::cpu
