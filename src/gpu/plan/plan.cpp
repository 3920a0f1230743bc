#include "gpu/plan/plan.h"

#include <algorithm>

#include "gpu/analysis/staged_loads.h"
#include "gpu/plan/dots.h"
#include "gpu/plan/multicast.h"
#include "gpu/plan/staging.h"

namespace despina::gpu {

using namespace ir;

bool Plan::hasProducer() const {
  return std::any_of(buffers.begin(), buffers.end(), [](const Buffer& buffer) { return buffer.isProduced(); });
}

bool Plan::producerCopiesItself() const {
  return std::any_of(rings.begin(), rings.end(), [](const Ring& ring) { return ring.feed == Feed::ProducerCopy; });
}

int Plan::producerWarps() const {
  const auto takesMany = [](const Ring& ring) {
    return ring.feed == Feed::ProducerCopy && ring.slotBytes > kMostVectorBytes;
  };
  return std::ranges::any_of(rings, takesMany) ? kWarpsPerGroup : 1;
}

bool Plan::usesMulticast() const {
  return std::any_of(rings.begin(), rings.end(), [](const Ring& ring) { return ring.isMulticast; });
}

bool Plan::usesWgmma() const {
  return std::any_of(dots.begin(), dots.end(), [](const auto& each) { return each.second.unit == Unit::Wgmma; });
}

bool Plan::usesTcgen05() const {
  return std::any_of(dots.begin(), dots.end(), [](const auto& each) { return each.second.unit == Unit::Tcgen05; });
}

int Plan::bufferOf(OpId load) const {
  const auto found = std::find_if(buffers.begin(), buffers.end(), [&](const Buffer& b) { return b.load == load; });
  return found == buffers.end() ? -1 : static_cast<int>(found - buffers.begin());
}

Plan makePlan(const AnalyzedKernel& kernel, const Strategy& strategy) {
  Plan plan{.strategy = strategy};
  if (strategy.stages >= 2 && strategy.target.hasCpAsync) stageLoads(kernel, plan);
  planDots(kernel, plan);
  planTensorMemory(kernel, plan);
  chooseMulticast(kernel, plan);
  return plan;
}

}  // namespace despina::gpu
