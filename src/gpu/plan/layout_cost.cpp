#include "gpu/plan/layout_cost.h"
#include "gpu/plan/collectives.h"
#include "gpu/plan/demands.h"

#include <algorithm>
#include <bit>

namespace despina::gpu {

using namespace ir;

namespace {

/// A multiprocessor issues four instructions in the cycle that its memory pipeline takes for one wavefront: a shuffle,
/// a cache line, or 128 bytes of shared memory.
constexpr double kWavefront = 4;
constexpr double kShuffle = 1 + kWavefront;
/// With its address and its predicate.
constexpr double kAccess = 3;
constexpr double kBarrier = 40;
constexpr int64_t kTypicalIterations = 16;

int countBits(const Bits& bits, uint32_t mask) { return std::popcount(span(bits) & mask); }

class CostModel {
 public:
  CostModel(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts)
      : kernel_(kernel), fn_(kernel.fn), plan_(plan), layouts_(layouts) {}

  double run() {
    fn_.walk(Function::body(), [&](OpId id) { visit(id); });
    return total_;
  }

 private:
  void spend(BlockId block, double cost) { total_ += cost * frequencyOf(kernel_, block); }

  void visit(OpId id) {
    const Op& op = fn_.op(id);
    const BlockId block = kernel_.structure.blockOf(id);
    if (plan_.bufferOf(id) >= 0 || (!op.results.empty() && layouts_.isRematerialized[op.result()])) return;
    for (const Demand& each : demandsOf(kernel_, plan_, layouts_, id)) demand(each);
    if (info(op.kind).family == Family::Memory) {
      spend(block, accessCost(id));
    } else if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) {
      spend(block, collectiveCost(op));
    } else if (isElementwise(op.kind) && !fn_.type(op.result()).isScalar()) {
      spend(block, arithmeticCost(op, layouts_.of(op.result())));
    } else if (op.kind == OpKind::Gather) {
      spend(block, conversionCost(layouts_.of(op.source()), layouts_.of(op.result()), fn_.dtype(op.result())));
    }
  }

  double accessCost(OpId id) const {
    const Op& op = fn_.op(id);
    const Layout& layout = layouts_.accesses.at(id);
    const AccessPattern& pattern = kernel_.patternOf(id);
    const auto piecesOf = [&](int bytes) {
      const int within = std::min(pattern.innerBits, log2(bytes / pattern.elementBytes));
      const uint32_t samePiece = span(Bits(pattern.order.begin(), pattern.order.begin() + within));
      return 1 << countBits(layout.lanes, ~(samePiece | pattern.uniformBits));
    };
    // A load's other sectors stay in the L1 cache for the next instruction, but each store goes through to the L2.
    const int deliveries = pattern.vectorIn(layout) * pattern.elementBytes * layout.threads().lanes / kCacheLineBytes;
    const int wavefronts =
        op.kind == OpKind::Load ? std::max(piecesOf(kCacheLineBytes), deliveries) : piecesOf(kSectorBytes);
    return pattern.instructionsIn(layout) * (kAccess + kWavefront * wavefronts);
  }

  double collectiveCost(const Op& op) const {
    const Layout layout = CollectivePlan::of(fn_, layouts_, op).operands;
    const Bits axis = axisBits(fn_.shape(op.source()), op.axis());
    const int laneSteps = countBits(layout.lanes, span(axis));
    const int warpSteps = countBits(layout.warps, span(axis));
    double cost = layout.registerCount();
    if (op.kind == OpKind::Scan) {
      const auto isInRegisters = [&](uint32_t bit) { return position(layout.registers, bit) >= 0; };
      const int runs = layout.registerCount() >> (std::ranges::find_if_not(axis, isInRegisters) - axis.begin());
      cost += runs * (laneSteps * (kShuffle + 3) + (warpSteps > 0 ? kShuffle * (1 << warpSteps) : 0));
    } else {
      const int partials = layout.without(span(axis)).registerCount();
      const int kept = warpSteps > 0 ? 1 : layouts_.of(op.result()).registerCount();
      for (int step = 1; step <= laneSteps; ++step) cost += std::max(partials >> step, kept) * (kShuffle + 2);
      if (warpSteps > 0) cost += partials * 2.0 * (1 << warpSteps);
    }
    return (cost + (warpSteps > 0 ? kBarrier : 0)) * static_cast<double>(op.operands.size());
  }

  /// A value is converted or rematerialised once for each layout that asks for it.
  void demand(const Demand& wanted) {
    const auto& [value, layout] = wanted;
    if (fn_.type(value).isScalar()) return;
    std::vector<Layout>& known = demanded_[value];
    if (std::ranges::any_of(known, [&](const Layout& each) { return each.hasSameThreads(layout); })) return;
    known.push_back(layout);
    const BlockId block = kernel_.structure.blockOf(value);
    const OpId definer = fn_.definerId(value);
    if (layouts_.isRematerialized[value]) {
      for (const Demand& each : demandsIn(kernel_, definer, layout)) demand(each);
      return spend(block, arithmeticCost(fn_.op(definer), layout));
    }
    const bool isStaged = definer != kNoOp && plan_.bufferOf(definer) >= 0;
    const Layout made = isStaged ? layouts_.of(value) : layoutMade(kernel_, plan_, layouts_, value);
    if (!made.hasSameThreads(layout)) spend(block, conversionCost(made, layout, fn_.dtype(value)));
  }

  double arithmeticCost(const Op& op, const Layout& layout) const {
    if (info(op.kind).family == Family::Shape || op.kind == OpKind::Constant || op.kind == OpKind::Hint) return 0;
    const bool isSlow = op.kind == OpKind::Math || op.kind == OpKind::Div || op.kind == OpKind::Rem;
    return (isSlow ? 4 : 1) * (bitWidth(fn_.dtype(op.result())) == 64 ? 2 : 1) * layout.registerCount();
  }

  static double conversionCost(const Layout& from, const Layout& to, DType dtype) {
    // Lanes that hold copies share a wavefront.
    const auto transferCost = [&](const Layout& layout) {
      const double words = layout.registerCount() * std::max(byteSize(dtype), 2) / 4.0;
      return words * (1 + kWavefront / (1 << std::ranges::count(layout.lanes, 0U)));
    };
    return transferCost(from) + transferCost(to) + (from.warps == to.warps ? kShuffle : kBarrier);
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  const Layouts& layouts_;
  IdMap<ValueId, std::vector<Layout>> demanded_;
  double total_ = 0;
};

}  // namespace

double frequencyOf(const AnalyzedKernel& kernel, BlockId block) {
  double frequency = 1;
  for (OpId owner = kernel.structure.ownerOf(block); owner != kNoOp; owner = kernel.structure.parentOf(owner)) {
    const Op& op = kernel.fn.op(owner);
    if (op.kind == OpKind::While) frequency *= kTypicalIterations;
    if (op.kind == OpKind::For && !op.loop().overPrograms && !op.loop().isBrief)
      frequency *= static_cast<double>(std::clamp<int64_t>(kernel.mostIterations(owner), 1, kTypicalIterations));
  }
  return frequency;
}

double estimateCost(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts) {
  return CostModel(kernel, plan, layouts).run();
}

}  // namespace despina::gpu
