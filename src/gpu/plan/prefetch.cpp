#include "gpu/plan/prefetch.h"

#include <algorithm>

#include "gpu/analysis/slices.h"
#include "gpu/analysis/staged_loads.h"
#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// A smaller tile is not worth the instructions.
constexpr int kLeastCachedBytes = 1024;
constexpr int kLeastStreamedBytes = 4096;
constexpr int kShortLoop = 16;
/// A block that loads this much in an iteration keeps memory busy as it is, and would only evict what it needs.
constexpr int64_t kSaturatingBytes = 32 * 1024;
constexpr int kMostPrefetchRegisters = 32;
/// These stay live for long, so only a few are spent.
constexpr int kMostHoistedRegisters = 8;

int64_t tileBytes(const AccessPattern& pattern) { return int64_t{pattern.elementBytes} << pattern.order.size(); }

bool suitsCachePrefetch(const AnalyzedKernel& kernel, OpId load) {
  const Function& fn = kernel.fn;
  const Access access = Access::of(fn.op(load));
  const AccessPattern& pattern = kernel.patternOf(load);
  return fn.type(access.pointer).isScalar() && fn.type(access.mask).isScalar() && pattern.innerAxis >= 0 &&
         (pattern.elementBytes << pattern.innerBits) >= kSectorBytes && tileBytes(pattern) >= kLeastCachedBytes;
}

/// The assembler moves no load above these.
bool holdsLoadsBack(const Op& op) {
  return info(op.kind).family == Family::Control || op.kind == OpKind::Dot || op.kind == OpKind::Barrier;
}

class Chooser {
 public:
  Chooser(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int spareRegisters)
      : kernel_(kernel),
        fn_(kernel.fn),
        plan_(plan),
        layouts_(layouts),
        freeRegisters_(spareRegisters),
        // The estimate allows for a few scalars.
        spareRegisters_(std::clamp(spareRegisters, 4, kMostPrefetchRegisters)) {
    if (!plan.strategy.target.hasCpAsync && plan.strategy.stages >= 2) operands_ = stagingCandidates(kernel);
  }

  Prefetches run() {
    chooseIn(Function::body());
    fn_.walk(Function::body(), [&](OpId id) {
      const Op& op = fn_.op(id);
      if (op.kind == OpKind::For && !op.loop().overPrograms) return chooseInLoop(id);
      for (const BlockId region : op.regions) chooseIn(region);
    });
    return std::move(chosen_);
  }

 private:
  bool isCandidate(OpId id) const {
    const Op& op = fn_.op(id);
    return op.kind == OpKind::Load && !op.isVolatile() && plan_.bufferOf(id) < 0;
  }

  bool isOperand(OpId load) const { return std::ranges::count(operands_, load) > 0 && isBesideDot(kernel_, load); }

  int registersOf(OpId load) const { return kernel_.patternOf(load).registersIn(layouts_.accesses.at(load)); }

  void chooseIn(BlockId block) {
    int spare = std::min(spareRegisters_, kMostHoistedRegisters);
    bool isBehindWait = false;
    for (const OpId id : fn_.block(block).ops) {
      isBehindWait |= holdsLoadsBack(fn_.op(id));
      if (!isBehindWait || !isCandidate(id) || 2 * registersOf(id) > spare) continue;
      if (!kernel_.isStable(id) || !isAddressableAtTop(kernel_, id)) continue;
      chosen_.hoisted.insert(id);
      spare -= registersOf(id);
    }
  }

  void chooseInLoop(OpId loop) {
    const int64_t iterations = kernel_.mostIterations(loop);
    if (iterations < 2 || fn_.op(loop).loop().stages == 1) return;
    std::vector<OpId> loads = fn_.block(fn_.op(loop).regions[0]).ops;
    std::erase_if(loads, [&](OpId id) { return !isCandidate(id) || !isAddressableAhead(kernel_, id); });
    std::ranges::sort(loads, {}, [&](OpId load) { return std::pair(registersOf(load), load); });
    int64_t bytes = 0;
    for (const OpId load : loads) bytes += tileBytes(kernel_.patternOf(load));
    const bool mayUseCache = plan_.strategy.target.hasCachePrefetch && iterations > Prefetches::kCacheDistance &&
                             bytes <= kSaturatingBytes && !kernel_.hasDotWithin(loop);
    int spare = spareRegisters_;
    int free = freeRegisters_;
    for (const OpId load : loads) {
      if (isOperand(load) && kernel_.isStable(load, loop)) {
        // The estimate has counted such a tile once, though not beside the dot's fragments.
        if (registersOf(load) > 2 * free) continue;
        chosen_.toRegisters.insert(load);
        chosen_.throughRegisters.insert(load);
        free -= registersOf(load) / 2;
        continue;
      }
      const bool fits = registersOf(load) <= spare && kernel_.isStable(load, loop);
      if (fits) {
        chosen_.toRegisters.insert(load);
        spare -= registersOf(load);
      }
      // Few blocks that stream through long loops have too little in flight with one iteration's loads.
      const bool streams = iterations > kShortLoop && tileBytes(kernel_.patternOf(load)) >= kLeastStreamedBytes;
      if (mayUseCache && (!fits || streams) && suitsCachePrefetch(kernel_, load)) chosen_.toCache.insert(load);
    }
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  const Layouts& layouts_;
  int freeRegisters_;
  int spareRegisters_;
  /// The loads that another chip would copy straight to shared memory.
  std::vector<OpId> operands_;
  Prefetches chosen_;
};

}  // namespace

Prefetches choosePrefetches(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts,
                            int spareRegisters) {
  return Chooser(kernel, plan, layouts, spareRegisters).run();
}

}  // namespace despina::gpu
