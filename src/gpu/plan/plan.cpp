#include "gpu/plan/plan.h"

#include <algorithm>

#include "gpu/plan/dots.h"
#include "gpu/plan/pairs.h"
#include "gpu/plan/staging.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Whether the products of one block hold too many sums between them, and could each give more warps whole rows.
bool areCrowded(const Kernel& kernel, BlockId block, int warps) {
  constexpr int kMostSums = 160;  // per thread
  constexpr int kRowsPerWarp = 16;
  int64_t sums = 0;
  for (const OpId dot : kernel.dots) {
    if (kernel.structure.blockOf(dot) != block) continue;
    const Shape& shape = kernel.fn.shape(kernel.fn.op(dot).result());
    if (shape[0] < 2 * warps * kRowsPerWarp) return false;
    sums += elementCount(shape);
  }
  return sums > int64_t{kMostSums} * kWarpSize * warps;
}

int chooseWarps(const Kernel& kernel, const Wishes& wishes) {
  constexpr int kMostAccumulators = 128;  // per thread, beyond which they would spill
  int warps = wishes.warps;
  for (const OpId dot : kernel.dots) {
    if (fitsWgmma(kernel.fn, kernel.fn.op(dot), wishes.architecture)) warps = std::clamp(warps, kWarpsPerGroup, 16);
    const int64_t accumulators = kernel.fn.type(kernel.fn.op(dot).result()).elementCount();
    while (warps < 8 && (accumulators > int64_t{kMostAccumulators} * kWarpSize * warps ||
                         areCrowded(kernel, kernel.structure.blockOf(dot), warps))) {
      warps *= 2;
    }
  }
  return warps;
}

}  // namespace

bool Plan::hasProducer() const {
  return std::any_of(buffers.begin(), buffers.end(), [](const Buffer& buffer) { return buffer.isProduced(); });
}

bool Plan::producerCopiesItself() const {
  return std::any_of(rings.begin(), rings.end(), [](const Ring& ring) { return ring.feed == Feed::Producer; });
}

bool Plan::isPaired() const {
  return std::any_of(rings.begin(), rings.end(), [](const Ring& ring) { return ring.isPaired; });
}

bool Plan::usesWgmma() const {
  return std::any_of(dots.begin(), dots.end(), [](const auto& each) { return each.second.unit == Unit::Wgmma; });
}

int Plan::bufferOf(OpId load) const {
  const auto found = std::find_if(buffers.begin(), buffers.end(), [&](const Buffer& b) { return b.load == load; });
  return found == buffers.end() ? -1 : static_cast<int>(found - buffers.begin());
}

Plan makePlan(const Kernel& kernel, const Wishes& wishes) {
  Plan plan{.wishes = wishes, .warps = chooseWarps(kernel, wishes)};
  if (wishes.stages >= 2) stageLoads(kernel, plan);
  planDots(kernel, plan);
  pairRings(kernel, plan);
  return plan;
}

bool isAlias(const Function& fn, const Op& op) {
  return (op.kind == OpKind::View || op.kind == OpKind::Reshape) &&
         fn.type(op.result()).elementCount() == fn.type(op.operands[0]).elementCount();
}

}  // namespace despina::gpu
