#include "gpu/plan/staging.h"

#include <algorithm>

#include "gpu/analysis/slices.h"
#include "gpu/analysis/staged_loads.h"
#include "gpu/plan/dots.h"
#include "ir/access.h"
#include "support/round_up.h"

namespace despina::gpu {

using namespace ir;

namespace {

class Stager {
 public:
  Stager(const AnalyzedKernel& kernel, Plan& plan) : kernel_(kernel), fn_(kernel.fn), plan_(plan), slice_(kernel) {}

  void run() {
    const std::vector<OpId> tiles = stagingCandidates(kernel_);
    for (const OpId load : kernel_.accesses) {
      if (std::ranges::count(tiles, load) == 0 && !isVectorForProducer(load)) continue;
      const bool isPipelined = isBesideDot(kernel_, load);
      const int slots = isPipelined ? slotsIn(kernel_.loopOf(load)) : 1;
      if (isPipelined && slots < 2) continue;
      if (ProducerSlice extended = slice_; plan_.strategy.hasProducer && extended.add(load)) {
        slice_ = std::move(extended);
        stage(load, Feed::ProducerCopy, slots);
      } else if (isPipelined && canCopyAhead(load)) {
        stage(load, Feed::AsyncCopy, std::min<int64_t>(slots, kernel_.mostIterations(kernel_.loopOf(load))));
      }
    }
    plan_.producerValues = std::move(slice_.values);
    plan_.producerControl = std::move(slice_.control);
  }

 private:
  bool isVectorForProducer(OpId load) const {
    if (!plan_.strategy.hasProducer || !isColumnVector(kernel_, load, plan_.strategy.target.warpSize)) return false;
    const AccessPattern& pattern = kernel_.patternOf(load);
    const bool suitsCpAsync =
        pattern.vector * pattern.elementBytes >= kLeastCopyBytes && fn_.constantBits(fn_.op(load).value()) == 0;
    if (!suitsCpAsync || panelsOf(kernel_, load).bytes() > kMostVectorBytes) return false;
    if (!kernel_.repeatsInProgram(load)) return true;
    // A loop of one dot leaves the producer no time for vectors.
    const auto isBeside = [&](OpId dot) { return kernel_.innermostLoop(dot) == kernel_.loopOf(load); };
    return isBesideDot(kernel_, load) && std::ranges::count_if(kernel_.dots, isBeside) > 1;
  }

  /// A loop's own hint can only lower the kernel's number, which is at least as large unless it did not fit.
  int slotsIn(OpId loop) const {
    const int hint = fn_.op(loop).loop().stages;
    return hint > 0 ? std::min(hint, plan_.strategy.stages) : plan_.strategy.stages;
  }

  /// A single row is cheaper to prefetch into registers.
  bool canCopyAhead(OpId load) const {
    const OpId loop = kernel_.loopOf(load);
    return kernel_.mostIterations(loop) >= 2 && panelsOf(kernel_, load).rowCount() >= 8 &&
           kernel_.isStable(load, loop) && isAddressableInTurn(kernel_, load);
  }

  void stage(OpId load, Feed feed, int64_t slots) {
    Buffer buffer{.value = fn_.op(load).result(), .panels = panelsOf(kernel_, load), .feed = feed, .load = load};
    if (feed == Feed::ProducerCopy) buffer.box = TmaBox::of(kernel_, load, plan_.strategy.target.mapStyle);
    if (buffer.box) buffer.feed = Feed::Tma;
    buffer.isShifted = !buffer.box && needsShifting(kernel_, load);
    const int bytes = buffer.panels.bytes() + (buffer.isShifted ? buffer.panels.totalRows() * kVectorBytes : 0);
    const int slotBytes = roundUp(bytes, Panels::kAlignment);
    buffer.ring = findRing(buffer, slotBytes);
    if (buffer.ring == plan_.rings.size()) plan_.rings.push_back({buffer.feed, slotBytes});
    plan_.rings[buffer.ring].slots = std::max(plan_.rings[buffer.ring].slots, static_cast<int>(slots));
    plan_.buffers.push_back(std::move(buffer));
  }

  /// Whether the earlier load's tile is done with before the later load: its block has been left, or a branch or a
  /// loop, at which all dots finish, comes after its last use.
  bool precedes(OpId earlier, OpId later) const {
    const BlockId block = kernel_.structure.blockOf(earlier);
    const OpId ancestor = kernel_.ancestorIn(block, later);
    if (ancestor == kNoOp) return true;
    std::set<OpId> users;
    for (Values pending{fn_.op(earlier).result()}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      for (const analysis::Use use : kernel_.structure.uses(value)) {
        users.insert(kernel_.ancestorIn(block, use.op));
        if (isAlias(fn_, fn_.op(use.op))) pending.push_back(fn_.op(use.op).result());
      }
    }
    for (const OpId id : fn_.block(block).ops) {
      if (users.empty() && info(fn_.op(id).kind).family == Family::Control && !kernel_.isPlainBranch(id)) return true;
      if (id == ancestor) break;
      users.erase(id);
    }
    return false;
  }

  /// A ring that the buffer can share, or else the number of a new one. The newest is the likeliest to be deep.
  int findRing(const Buffer& buffer, int slotBytes) const {
    for (int ring = static_cast<int>(plan_.rings.size()) - 1; ring >= 0 && buffer.isProduced(); --ring) {
      if (plan_.rings[ring].feed != buffer.feed || plan_.rings[ring].slotBytes != slotBytes) continue;
      const auto conflicts = [&](const Buffer& other) {
        return other.ring == ring && !precedes(other.load, buffer.load);
      };
      if (std::none_of(plan_.buffers.begin(), plan_.buffers.end(), conflicts)) return ring;
    }
    return static_cast<int>(plan_.rings.size());
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  Plan& plan_;
  ProducerSlice slice_;
};

}  // namespace

void stageLoads(const AnalyzedKernel& kernel, Plan& plan) { Stager(kernel, plan).run(); }

}  // namespace despina::gpu
