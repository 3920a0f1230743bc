#include "gpu/tile/tile_kernel.h"

#include <algorithm>
#include <utility>

namespace despina::gpu {

using namespace ir;

OpId RoleProgram::add(OpKind kind, LocationId location, Attributes attributes, Values operands) {
  return fn.addOp(
      {.kind = kind, .operands = std::move(operands), .attributes = std::move(attributes), .location = location});
}

SharedMemoryMap::SharedMemoryMap(const Plan& plan) : rings(plan.rings.size()) {
  for (size_t i = 0; i < rings.size(); ++i) {
    rings[i].slots = bytes;
    if (plan.rings[i].feed != Feed::AsyncCopy) bytes += plan.rings[i].slots * plan.rings[i].slotBytes;
  }
  for (size_t i = 0; i < rings.size(); ++i) {
    rings[i].barriers = bytes;
    if (plan.rings[i].feed != Feed::AsyncCopy) bytes += plan.rings[i].slots * 2 * kMbarrierBytes;
  }
  if (!plan.usesTcgen05()) return;
  dotBarriers = bytes;
  tensorMemoryStart = dotBarriers + kMostDotsInFlight * kMbarrierBytes;
  bytes = tensorMemoryStart + 4;
}

TileKernel::TileKernel(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, TmaStores tmaStores)
    : kernel(kernel),
      plan(plan),
      layouts(layouts),
      tmaStores(std::move(tmaStores)),
      consumer{kernel.fn, plan.strategy.warps},
      shared(plan) {}

int TileKernel::numberOf(const LoadGroup& group) {
  const auto number = std::ranges::find(groups, group) - groups.begin();
  if (number == std::ssize(groups)) groups.push_back(group);
  return static_cast<int>(number);
}

}  // namespace despina::gpu
