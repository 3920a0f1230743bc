#include "passes/fusion/placement.h"

#include <algorithm>

#include "ir/control.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

const Declined kMixesMembers{"an operation would mix the neighbours' elements"};

/// The members' index is the major part of its axis, so it needs an axis that starts at the same stride.
int axisBeforeReshape(const Shape& from, const Shape& to, int axis) {
  const int64_t outer = elementCount({to.begin(), to.begin() + axis});
  int found = -1;
  for (int i = 0; i < from.size(); ++i) {
    if (elementCount({from.begin(), from.begin() + i}) == outer) found = i;
  }
  if (found < 0) throw kMixesMembers;
  return found;
}

int axisOfOperand(const Function& fn, const Op& op, int operand, int axis) {
  const Shape& shape = fn.shape(op.operands[operand]);
  const int last = static_cast<int>(shape.size()) - 1;
  switch (op.kind) {
    case OpKind::View: {
      const auto found = std::ranges::find(op.axes(), axis);
      const int source = static_cast<int>(found - op.axes().begin());
      return source <= last && shape[source] == fn.shape(op.result())[axis] ? source : -1;
    }
    case OpKind::Reshape: return axisBeforeReshape(shape, fn.shape(op.result()), axis);
    case OpKind::Reduce: return axis < op.axis() ? axis : axis + 1;
    case OpKind::Dot: return operand % 3 < 2 && axis == last - operand % 3 ? -1 : axis;  // scales too
    case OpKind::Scan:
    case OpKind::Gather:
      if (axis == op.axis()) throw kMixesMembers;
      return axis;
    case OpKind::Histogram: throw kMixesMembers;
    case OpKind::Join:
      if (axis > last) throw kMixesMembers;
      return axis;
    default: return axis;
  }
}

}  // namespace

Placement placementOfOperand(const Function& fn, const Op& op, int operand, Placement result) {
  for (int& axis : result.axes) axis = axis < 0 ? -1 : axisOfOperand(fn, op, operand, axis);
  if (result.axes[0] >= 0 && result.axes[0] == result.axes[1]) throw kMixesMembers;
  return result;
}

bool isIndexLike(const Op& op) {
  return isElementwise(op.kind) || op.kind == OpKind::View || info(op.kind).family == Family::Source;
}

Placements::Placements(const Variation& variation) : variation_(variation), source_(variation.source), fn_(source_.fn) {
  for (const OpId id : source_.writes) placeWrite(id);
  std::vector<OpId> loops;
  fn_.walk(Function::body(), [&](OpId id) {
    const Op& op = fn_.op(id);
    const OpId parent = source_.structure.parentOf(id);
    if (parent != kNoOp && source_.isRepeatable(parent)) return;
    const bool isControl = info(op.kind).family == Family::Control;
    if (isLoop(op.kind) && !source_.isRepeatable(id)) loops.push_back(id);
    const bool givesScalar = std::ranges::any_of(op.results, [&](ValueId v) { return fn_.type(v).isScalar(); });
    const auto isVaryingScalar = [&](ValueId value) { return fn_.type(value).isScalar() && variation_.varies(value); };
    if (isControl && !source_.isRepeatable(id) && std::ranges::any_of(op.results, isVaryingScalar))
      throw Declined{"a scalar that differs among neighbours passes through control flow"};
    if (op.kind == OpKind::Assert || (givesScalar && !isControl)) place(id, {});
  });
  for (const OpId loop : loops) split(loop);
}

Placement Placements::of(OpId id) const {
  const auto found = state_.operations.find(id);
  return found == state_.operations.end() ? Placement() : found->second;
}

/// Tries each axis, or pair of axes, and keeps the one with the fewest conflicts.
void Placements::placeWrite(OpId id) {
  const int directions = static_cast<int>(variation_.directions.size());
  for (int direction = 0; direction < directions; ++direction) {
    if (!variation_.varies(fn_.op(id).pointer(), direction)) throw Declined{"neighbours write to the same place"};
  }
  const auto conflictsOf = [](const State& state) {
    size_t count = 0;
    for (const auto& [loop, values] : state.conflicts) count += values.size();
    return count;
  };
  const int rank = fn_.type(fn_.op(id).value()).rank();
  const State before = state_;
  std::optional<State> best;
  Declined obstacle{"a store has no axis for the neighbours to lie along"};
  for (int first = 0; first < rank; ++first) {
    for (int second = directions > 1 ? 0 : -1; second < (directions > 1 ? rank : 0); ++second) {
      if (first == second) continue;
      state_ = before;
      try {
        place(id, {{first, second}});
        if (!best || conflictsOf(state_) < conflictsOf(*best)) best = state_;
      } catch (const Declined& declined) {
        if (first == 0) obstacle = declined;
      }
    }
  }
  if (!best) throw Declined(obstacle);
  state_ = *std::move(best);
}

void Placements::place(OpId id, Placement placement) {
  state_.operations[id] = placement;
  std::vector<Demand> pending;
  for (const ValueId operand : fn_.op(id).operands) pending.push_back({operand, placement, id});
  while (!pending.empty()) {
    const Demand next = pending.back();
    pending.pop_back();
    meet(next, pending);
  }
}

void Placements::meet(Demand demand, std::vector<Demand>& pending) {
  const ValueId value = demand.value;
  if (fn_.type(value).isScalar()) return;
  const Op* op = fn_.definer(value);
  bool conflicts = false;
  for (int direction = 0; direction < kMostDirections; ++direction) {
    const bool varies = variation_.varies(value, direction);
    conflicts |= varies && demand.placement.axes[direction] < 0;
    if (!varies && !(op && isIndexLike(*op))) demand.placement.axes[direction] = -1;
  }
  if (conflicts) {
    const OpId loop = source_.loopAround(demand.user);
    const bool isCarried = !op || info(op->kind).family == Family::Control;
    if (loop == kNoOp || isCarried || variation_.directions.size() > 1 || fn_.op(demand.user).kind == OpKind::Assert)
      throw Declined{"neighbours share no operand"};
    if (!demand.followsConflict) state_.conflicts[loop].insert(value);
    if (!source_.structure.isWithin(value, loop)) {
      // Each member will recompute it.
      if (!isIndexLike(*op)) throw Declined{"neighbours share no operand"};
      for (const ValueId operand : op->operands) pending.push_back({operand, {}, demand.user, true});
      return;
    }
  }
  if (!state_.demanded[value].insert(demand.placement).second) return;

  const OpId id = op ? fn_.definerId(value) : source_.structure.ownerOf(source_.structure.blockOf(value));
  if (!op || !isIndexLike(*op)) {
    if (state_.demanded[value].size() > 1) throw kMixesMembers;
    if (info(fn_.op(id).kind).family == Family::Control) return meetInChannel(demand, id, pending);
    if (state_.operations.emplace(id, demand.placement).first->second != demand.placement) throw kMixesMembers;
  }
  for (int i = 0; i < op->operands.size(); ++i)
    pending.push_back({op->operands[i], placementOfOperand(fn_, *op, i, demand.placement), id, conflicts});
}

void Placements::meetInChannel(const Demand& demand, OpId owner, std::vector<Demand>& pending) {
  const auto channels = channelsOf(fn_, owner);
  const Values& results = fn_.op(owner).results;
  for (size_t i = 0; i < results.size(); ++i) {
    Values channel{results[i]};
    for (const auto& list : channels.arguments) channel.push_back(list[i]);
    if (std::ranges::count(channel, demand.value) == 0) continue;
    for (const auto& list : channels.sources) channel.push_back(list[i]);
    for (const ValueId value : channel) pending.push_back({value, demand.placement, owner});
  }
}

void Placements::split(OpId loop) {
  const Op& op = fn_.op(loop);
  const bool hasConflicts = state_.conflicts.contains(loop);
  if (!hasConflicts && (op.kind != OpKind::For || !variation_.varies(op.tripCount()))) return;

  // Members that sit an iteration out must leave no trace of it.
  bool isPlain = op.kind == OpKind::For && variation_.directions.size() == 1 && !fn_.mustRun(loop);
  fn_.walk(op.regions[0], [&](OpId id) { isPlain &= !isLoop(fn_.op(id).kind); });
  for (const ValueId result : op.results) isPlain &= of(result).size() == 1 && of(result).begin()->axes[0] >= 0;
  if (!isPlain) throw Declined{"neighbours differ in a loop that writes, or holds another"};

  LoopSplit& split = splits_[loop];
  if (!hasConflicts) return;
  split.remainder = LoopSplit::Remainder::Serial;
  std::set<ValueId> seen;
  split.hasCommonPart = std::ranges::all_of(state_.conflicts[loop],
                                            [&](ValueId value) { return agreesUpToEdge(loop, value, split, seen); });
}

/// Whether the value differs among the members only through edge tests, which are added to `split`.
bool Placements::agreesUpToEdge(OpId loop, ValueId value, LoopSplit& split, std::set<ValueId>& seen) const {
  if (!variation_.varies(value) || !seen.insert(value).second) return true;
  const Op* op = fn_.definer(value);
  if (!op || fn_.type(value).isScalar() || !source_.structure.isWithin(value, loop)) return false;
  if (const std::optional<EdgeTest> test = edgeTestOf(loop, *op)) {
    split.edgeTests.emplace(fn_.definerId(value), *test);
    return true;
  }
  return std::ranges::all_of(op->operands, [&](ValueId each) { return agreesUpToEdge(loop, each, split, seen); });
}

std::optional<EdgeTest> Placements::edgeTestOf(OpId loop, const Op& op) const {
  if ((op.kind != OpKind::Lt && op.kind != OpKind::Le) || variation_.varies(op.lhs())) return {};
  const auto scalarOf = [&](ValueId splat) {
    const Op* view = fn_.definer(splat, OpKind::View);
    return view && fn_.type(view->source()).isScalar() ? view->source() : kNoValue;
  };
  const Op* sum = fn_.definer(op.lhs(), OpKind::Add);
  const ValueId bound = scalarOf(op.rhs());
  if (!sum || bound == kNoValue || fn_.dtype(bound) != DType::I32 || source_.structure.isWithin(bound, loop)) return {};

  const int side = scalarOf(sum->lhs()) != kNoValue ? 0 : 1;
  const ValueId first = scalarOf(sum->operands[side]);
  const analysis::Range lanes = source_.integers.range(sum->operands[1 - side]);
  if (first == kNoValue || !lanes.isNonNegative()) return {};
  const ValueId counter = fn_.block(fn_.op(loop).regions[0]).arguments[0];
  const Polynomial position = source_.integers.congruent(first);
  const int64_t step = position.slopeIn(counter).value_or(0).constant().value_or(0);
  const Polynomial start = position - Polynomial::symbol(counter) * step;
  const auto changes = [&](ValueId symbol) { return source_.structure.isWithin(symbol, loop); };
  if (step <= 0 || step > INT32_MAX || std::ranges::any_of(start.symbols(), changes)) return {};
  return EdgeTest{bound, start, step, lanes.high - (op.kind == OpKind::Le ? 1 : 0)};
}

}  // namespace despina::passes::fusion
