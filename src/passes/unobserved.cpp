#include "passes/unobserved.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "ir/control.h"

namespace despina::passes {

using namespace ir;

namespace {

/// Where the lanes of operand `use.operand` along `axis` lie in the results of a computation; nothing if they mix
/// with other lanes.
std::optional<int> resultAxis(const Function& fn, analysis::Use use, int axis) {
  const Op& op = fn.op(use.op);
  if (isElementwise(op.kind)) return axis;
  switch (op.kind) {
    case OpKind::View: return op.axes()[axis];
    case OpKind::Reduce: return axis == op.axis() ? std::nullopt : std::optional(axis < op.axis() ? axis : axis - 1);
    case OpKind::Scan: return axis == op.axis() ? std::nullopt : std::optional(axis);
    case OpKind::Dot: {
      const int side = use.operand % 3;  // scales lie as their operands do
      const int depthAxis = fn.type(op.result()).rank() - 1 - side;
      return side < 2 && axis == depthAxis ? std::nullopt : std::optional(axis);
    }
    default: return std::nullopt;
  }
}

}  // namespace

bool areLastLanesUnobserved(const Function& fn, const analysis::Structure& structure, ValueId tile, int axis,
                            const Values& inputs, const CutsOff& cutsOff) {
  // A value that crosses into the next iteration would meet another bound there.
  const auto changesEnd = [&](OpId owner) {
    return isLoop(fn.op(owner).kind) &&
           std::any_of(inputs.begin(), inputs.end(), [&](ValueId v) { return structure.isWithin(v, owner); });
  };

  std::set<std::pair<ValueId, int>> seen;
  for (std::vector<std::pair<ValueId, int>> pending{{tile, axis}}; !pending.empty();) {
    const auto [value, along] = pending.back();
    pending.pop_back();
    if (!seen.emplace(value, along).second) continue;
    for (const analysis::Use use : structure.uses(value)) {
      const Op& op = fn.op(use.op);
      Values next = op.results;
      std::optional<int> nextAxis = along;
      if (info(op.kind).family == Family::Memory) {
        if (!cutsOff(use.op, along)) return false;
      } else if (info(op.kind).family == Family::Control) {
        if (op.kind == OpKind::Yield && changesEnd(structure.parentOf(use.op))) return false;
        next = structure.destinations(use);
      } else {
        nextAxis = resultAxis(fn, use, along);
      }
      if (!nextAxis) return false;
      for (const ValueId each : next) pending.emplace_back(each, *nextAxis);
    }
  }
  return true;
}

}  // namespace despina::passes
