#include "gpu/plan/layout_cost.h"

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
    if (info(op.kind).family == Family::Memory) return visitAccess(id);
    if (info(op.kind).family == Family::Control) return visitCarried(id);
    if (op.results.empty() || layouts_.isRematerialized[op.result()]) return;
    if (op.kind == OpKind::Dot) return visitDot(id);
    if (op.kind == OpKind::Reduce || op.kind == OpKind::Scan) return spend(block, collectiveCost(op));
    if (fn_.type(op.result()).isScalar()) return;
    const Layout& layout = layouts_.of(op.result());
    if (isElementwise(op.kind) || op.kind == OpKind::InlineAsm) return compute(op, layout);
    if (op.kind == OpKind::Split) return demand(op.operands[0], joinedLayout(layout));
    const std::optional<Layout> half = op.kind == OpKind::Join ? halvedLayout(layout) : std::nullopt;
    for (const ValueId operand : op.operands) demand(operand, half.value_or(layouts_.of(operand)));
    if (!half) spend(block, conversionCost(layout, Layout::scalar(plan_.strategy.warps), fn_.dtype(op.result())));
  }

  void visitCarried(OpId id) {
    const Values& operands = fn_.op(id).operands;
    for (int i = 0; i < operands.size(); ++i) {
      const Values destinations = kernel_.structure.destinations({id, i});
      if (!destinations.empty()) demand(operands[i], layouts_.of(destinations[0]));
    }
  }

  void visitDot(OpId id) {
    const DotPlan& dot = plan_.dots.at(id);
    demand(fn_.op(id).operands[2], dot.accumulator);
    for (const DotPlan::Side* side : {&dot.left, &dot.right}) {
      if (side->buffer < 0) demand(side->value, side->fragments);
    }
    if (const ValueId result = fn_.op(id).result(); !layouts_.of(result).hasSameThreads(dot.accumulator))
      spend(kernel_.structure.blockOf(id), conversionCost(dot.accumulator, layouts_.of(result), fn_.dtype(result)));
  }

  void visitAccess(OpId id) {
    const Op& op = fn_.op(id);
    const auto found = layouts_.accesses.find(id);
    if (found == layouts_.accesses.end()) return;
    const Layout& layout = found->second;
    for (const ValueId operand : op.operands)
      demand(operand, layout.through(IndexMap::ofBroadcast(fn_.shape(op.operands[2]), fn_.shape(operand))));

    const AccessPattern& pattern = kernel_.patternOf(id);
    const auto piecesOf = [&](int bytes) {
      const int within = std::min(pattern.innerBits, log2(bytes / pattern.elementBytes));
      const uint32_t samePiece = span(Bits(pattern.order.begin(), pattern.order.begin() + within));
      return 1 << countBits(layout.lanes, ~(samePiece | pattern.uniformBits));
    };
    // A load's other sectors stay in the L1 cache for the next instruction, but each store goes through to the L2.
    const int deliveries = pattern.vectorIn(layout) * pattern.elementBytes * kWarpSize / kCacheLineBytes;
    const int wavefronts =
        op.kind == OpKind::Load ? std::max(piecesOf(kCacheLineBytes), deliveries) : piecesOf(kSectorBytes);
    spend(kernel_.structure.blockOf(id), pattern.instructionsIn(layout) * (kAccess + kWavefront * wavefronts));
  }

  double collectiveCost(const Op& op) {
    ValueId leader = op.operands[0];
    for (const ValueId operand : op.operands) leader = layouts_.isRematerialized[leader] ? operand : leader;
    const Layout& layout = layouts_.of(leader);
    for (const ValueId operand : op.operands) demand(operand, layout);

    const Bits axis = axisBits(fn_.shape(leader), op.attributes.axis);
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

  /// Follows `Role::get`: a value is converted or rematerialised once for each layout that asks for it.
  void demand(ValueId value, const Layout& layout) {
    if (fn_.type(value).isScalar()) return;
    std::vector<Layout>& known = demanded_[value];
    if (std::ranges::any_of(known, [&](const Layout& each) { return each.hasSameThreads(layout); })) return;
    known.push_back(layout);
    if (layouts_.isRematerialized[value]) return compute(*fn_.definer(value), layout);
    if (!layouts_.of(value).hasSameThreads(layout))
      spend(kernel_.structure.blockOf(value), conversionCost(layouts_.of(value), layout, fn_.dtype(value)));
  }

  void compute(const Op& op, const Layout& layout) {
    if (op.kind == OpKind::View) {
      const Shape& from = fn_.shape(op.operands[0]);
      return demand(op.operands[0], layout.through(IndexMap::ofView(fn_.shape(op.result()), from, op.attributes.axes)));
    }
    for (const ValueId operand : op.operands) demand(operand, layout);
    if (op.kind == OpKind::Reshape || op.kind == OpKind::Constant || op.kind == OpKind::Hint) return;
    const bool isSlow = op.kind == OpKind::Math || op.kind == OpKind::Div || op.kind == OpKind::Rem;
    const int each = (isSlow ? 4 : 1) * (bitWidth(fn_.dtype(op.result())) == 64 ? 2 : 1);
    spend(kernel_.structure.blockOf(op.result()), each * layout.registerCount());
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
    if (op.kind == OpKind::For && !op.attributes.overPrograms)
      frequency *= static_cast<double>(std::clamp<int64_t>(kernel.mostIterations(owner), 1, kTypicalIterations));
  }
  return frequency;
}

double estimateCost(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts) {
  return CostModel(kernel, plan, layouts).run();
}

}  // namespace despina::gpu
