#include "gpu/plan/collectives.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace despina::gpu {

using namespace ir;

namespace {

/// Names the register bit, or 0, that a lane bit is to take over.
using Scatter = std::function<uint32_t(const Layout&, size_t lane)>;

Layout foldedWithinWarps(const Layout& layout, uint32_t axis, const Scatter& scatter) {
  Layout folded = layout.without(axis);
  for (size_t lane = 0; lane < layout.lanes.size(); ++lane) {
    if ((layout.lanes[lane] & axis) == 0) continue;
    folded.lanes[lane] = scatter(folded, lane);
    folded = folded.without(folded.lanes[lane]);
  }
  return folded;
}

/// Gives every warp all the warps' partial results: a vector's worth to a thread, and more to lanes that are idle.
Layout gatheredLayout(const Layout& operand, uint32_t axis) {
  Layout target = operand.without(axis);
  for (uint32_t& bit : target.lanes) bit &= ~axis;
  for (uint32_t& bit : target.warps) {
    if ((bit & axis) == 0) continue;
    const int idle = position(target.lanes, 0);
    if (target.registers.size() >= 3 && idle >= 0) {
      target.lanes[idle] = bit;
    } else {
      target.registers.push_back(bit);
    }
    bit = 0;
  }
  return target;
}

CollectivePlan planReduction(const Layout& operands, const Layout& wanted, const Shape& shape, int axisNumber,
                             const std::vector<DType>& dtypes) {
  const uint32_t axis = span(axisBits(shape, axisNumber));
  const IndexMap toResult = IndexMap::ofReduction(shape, axisNumber);
  const auto anyRegister = [](const Layout& layout, size_t) {
    return layout.registers.empty() ? 0 : layout.registers.back();
  };
  const auto asWanted = [&](const Layout& layout, size_t lane) {
    const int reg = position(toResult(layout.registers), wanted.lanes[lane]);
    return reg < 0 ? 0 : layout.registers[reg];
  };
  CollectivePlan plan{operands};
  if ((span(operands.warps) & axis) != 0)
    plan.exchange =
        Conversion::of(foldedWithinWarps(operands, axis, anyRegister), gatheredLayout(operands, axis), dtypes);
  plan.folded = foldedWithinWarps(plan.exchange ? plan.exchange->to : operands, axis, asWanted);
  plan.results = plan.folded.through(toResult);
  return plan;
}

/// A scan works up through the axis's bits, and exchanges its totals when it comes to one that tells warps apart.
CollectivePlan planScan(const Layout& operands, const Bits& axis, const std::vector<DType>& dtypes) {
  CollectivePlan plan{.operands = operands, .results = operands};
  const auto firstOfWarps = std::ranges::find_first_of(axis, operands.warps);
  if (firstOfWarps == axis.end()) return plan;
  const uint32_t combined = span({axis.begin(), firstOfWarps});
  Layout totals = operands.without(combined);
  for (uint32_t& bit : totals.lanes) bit &= ~combined;
  Layout everyWarp = totals;
  for (uint32_t& bit : everyWarp.warps) {
    if (position(axis, bit) >= 0) everyWarp.registers.push_back(std::exchange(bit, 0));
  }
  plan.exchange = Conversion::of(totals, everyWarp, dtypes);
  return plan;
}

}  // namespace

CollectivePlan CollectivePlan::of(const Function& fn, const Layouts& layouts, const Op& op) {
  // Index arithmetic can be had in any layout, so the data chooses.
  ValueId leader = op.source();
  std::vector<DType> dtypes;
  for (const ValueId operand : op.operands) {
    if (layouts.isRematerialized[leader]) leader = operand;
    dtypes.push_back(fn.dtype(operand));
  }
  const Shape& shape = fn.shape(leader);
  if (op.kind == OpKind::Scan) return planScan(layouts.of(leader), axisBits(shape, op.axis()), dtypes);
  return planReduction(layouts.of(leader), layouts.of(op.result()), shape, op.axis(), dtypes);
}

}  // namespace despina::gpu
