#include "gpu/plan/layouts.h"

#include <algorithm>
#include <queue>
#include <set>
#include <tuple>

#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Index arithmetic that takes more operations than this is computed once, like data.
constexpr int kMostRecomputedOps = 48;

class Assigner {
 public:
  Assigner(const AnalyzedKernel& kernel, const Plan& plan) : kernel_(kernel), fn_(kernel.fn), plan_(plan) {}

  Layouts run(const Anchors& anchors) {
    classify();
    for (const auto& [value, layout] : anchors) assign(value, layout);
    for (const auto& [id, dot] : plan_.dots) offer(fn_.op(id).result(), dot.accumulator);
    for (const auto& [value, home] : plan_.tensorMemory.homes) offer(value, plan_.tensorMemory.buffers[home].layout);
    spread();
    for (const auto& [id, dot] : plan_.dots) {
      for (const DotPlan::Side* side : {&dot.left, &dot.right}) {
        if (side->buffer < 0) offer(side->value, side->fragments);
      }
      if (dot.scales.empty()) continue;
      offer(fn_.op(id).lhsScales(), dot.scales[0]);
      offer(fn_.op(id).rhsScales(), dot.scales[1]);
    }
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.source) offer(buffer.value, *buffer.source);
    }
    spread();
    seedAccesses();
    seedTheRest();
    return std::move(layouts_);
  }

 private:
  static bool isPlaceless(const Op& op) { return op.kind == OpKind::View || op.kind == OpKind::Reshape; }

  void classify() {
    values_ = fn_.block(Function::body()).arguments;
    fn_.walk(Function::body(), [&](OpId id) {
      const Op& op = fn_.op(id);
      for (const BlockId region : op.regions) {
        values_.insert(values_.end(), fn_.block(region).arguments.begin(), fn_.block(region).arguments.end());
      }
      values_.insert(values_.end(), op.results.begin(), op.results.end());
      if (op.results.size() != 1 || fn_.type(op.result()).isScalar()) return;
      if (!isPlaceless(op) && !isElementwise(op.kind) && info(op.kind).family != Family::Source) return;
      int cost = op.kind == OpKind::Math ? kMostRecomputedOps : 1;
      for (const ValueId operand : op.operands) cost += fn_.type(operand).isScalar() ? 0 : costs_[operand];
      if (cost <= kMostRecomputedOps) costs_[op.result()] = cost;
      layouts_.isRematerialized[op.result()] = cost <= kMostRecomputedOps || isPlaceless(op);
    });
  }

  bool isFree(ValueId value) const { return costs_[value] <= kMostRecomputedOps; }

  const AccessPattern& patternOf(OpId access) const { return kernel_.patternOf(access); }

  void offer(ValueId value, const Layout& layout) {
    if (layouts_.homes[value] || isFree(value) || fn_.type(value).isScalar()) return;
    const Op* op = fn_.definer(value);
    if (op && info(op->kind).family == Family::Memory && plan_.bufferOf(fn_.definerId(value)) < 0 &&
        !patternOf(fn_.definerId(value)).suits(layout)) {
      refused_.emplace(fn_.definerId(value), layout);
      return;
    }
    assign(value, layout);
  }

  void assign(ValueId value, const Layout& layout) {
    layouts_.homes[value] = layout;
    // Large tiles first, so that the small ones fit in with them and not the other way round.
    pending_.emplace(fn_.type(value).elementCount(), --age_, value);
  }

  void offerAll(const Values& values, const Layout& layout) {
    for (const ValueId value : values) offer(value, layout);
  }

  void spread() {
    while (!pending_.empty()) {
      const ValueId value = std::get<ValueId>(pending_.top());
      pending_.pop();
      const Layout& layout = layouts_.of(value);
      offerAll(kernel_.structure.sources(value), layout);
      if (fn_.definer(value)) spreadBackward(fn_.definerId(value), layout);
      for (const analysis::Use use : kernel_.structure.uses(value)) spreadForward(use, layout);
    }
  }

  static bool keepsLayout(const Op& op) {
    return isElementwise(op.kind) || op.kind == OpKind::Scan || op.kind == OpKind::InlineAsm ||
           op.kind == OpKind::Reshape;
  }

  IndexMap viewMap(const Op& view) const {
    return IndexMap::ofView(fn_.shape(view.result()), fn_.shape(view.source()), view.axes());
  }

  void spreadBackward(OpId id, const Layout& layout) {
    const Op& op = fn_.op(id);
    if (info(op.kind).family == Family::Control) return;
    offerAll(op.results, layout);
    if (keepsLayout(op)) offerAll(op.operands, layout);
    if (info(op.kind).family == Family::Memory && plan_.bufferOf(id) < 0) settleAccess(id, layout);
    if (op.kind == OpKind::View) offer(op.source(), layout.through(viewMap(op)));
    if (op.kind == OpKind::Dot) offer(op.accumulator(), layout);
    if (op.kind == OpKind::Gather) offer(op.indices(), layout);
    if (op.kind == OpKind::Split) offer(op.source(), joinedLayout(layout));
    if (const auto half = halvedLayout(layout); half && op.kind == OpKind::Join) offerAll(op.operands, *half);
  }

  void spreadForward(analysis::Use use, const Layout& layout) {
    const Op& op = fn_.op(use.op);
    offerAll(kernel_.structure.destinations(use), layout);
    if (keepsLayout(op) || (op.kind == OpKind::Gather && use.operand == 1)) offerAll(op.results, layout);
    if (op.kind == OpKind::View && isAlias(fn_, op)) offer(op.result(), layout.through(viewMap(op).inverse()));
    if (op.kind == OpKind::Join) offer(op.result(), joinedLayout(layout));
    if (const auto half = halvedLayout(layout); half && op.kind == OpKind::Split) offerAll(op.results, *half);
    if (op.kind == OpKind::Reduce) {
      offerAll(op.operands, layout);
      offerAll(op.results, reducedLayout(layout, fn_.shape(op.source()), op.axis(), !isBroadcast(op.results)));
    }
  }

  /// Whether anything that is made of the values, element by element, is broadcast, so that many lanes need it.
  bool isBroadcast(Values pending) const {
    std::set<ValueId> seen;
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (!seen.insert(value).second) continue;
      for (const analysis::Use use : kernel_.structure.uses(value)) {
        const Op& user = fn_.op(use.op);
        if (user.kind == OpKind::View && !isAlias(fn_, user)) return true;
        const Values next =
            keepsLayout(user) || isAlias(fn_, user) ? user.results : kernel_.structure.destinations(use);
        pending.insert(pending.end(), next.begin(), next.end());
      }
    }
    return false;
  }

  void settleAccess(OpId id, const Layout& layout) {
    const Op& op = fn_.op(id);
    if (!layouts_.accesses.emplace(id, layout).second) return;
    for (const ValueId result : op.results) {
      if (!layouts_.homes[result] && !fn_.type(result).isScalar()) assign(result, layout);
    }
    for (const ValueId operand : op.operands) {
      offer(operand, layout.through(IndexMap::ofBroadcast(fn_.shape(op.value()), fn_.shape(operand))));
    }
  }

  void seedAccesses() {
    std::vector<OpId> accesses = kernel_.accesses;
    std::erase_if(accesses, [&](OpId id) { return plan_.bufferOf(id) >= 0; });
    std::vector<const AccessPattern*> stores;
    for (const OpId id : accesses) {
      if (patternOf(id).isStore && patternOf(id).vector > 1) stores.push_back(&patternOf(id));
    }
    // With a longer vector, each instruction of such a store would write parts of sectors, which the L2 cache is slow
    // to take.
    const auto splitsStore = [&](const AccessPattern& pattern) {
      return std::ranges::any_of(stores, [&](const AccessPattern* store) {
        return store->order.size() == pattern.order.size() && store->elementBytes * pattern.vector > kVectorBytes;
      });
    };
    const auto priority = [&](OpId id) {
      const AccessPattern& pattern = patternOf(id);
      return std::tuple(-static_cast<int>(pattern.order.size()), splitsStore(pattern), -pattern.vector,
                        pattern.innerAxis < 0, id);
    };
    std::sort(accesses.begin(), accesses.end(), [&](OpId a, OpId b) { return priority(a) < priority(b); });
    for (const OpId id : accesses) {
      const AccessPattern& pattern = patternOf(id);
      std::optional<Layout> wanted = layouts_.homes[fn_.op(id).value()];
      if (refused_.contains(id)) wanted = refused_[id];
      settleAccess(id, !wanted                  ? pattern.coalesced(plan_.strategy.threads())
                       : pattern.suits(*wanted) ? *wanted
                                                : pattern.coalescedNear(*wanted));
      spread();
    }
  }

  void seedTheRest() {
    std::sort(values_.begin(), values_.end(), [&](ValueId a, ValueId b) {
      return std::pair(-fn_.type(a).elementCount(), a) < std::pair(-fn_.type(b).elementCount(), b);
    });
    for (const ValueId value : values_) {
      if (layouts_.homes[value]) continue;
      const Shape& shape = fn_.shape(value);
      const int64_t perThread = elementCount(shape) / plan_.strategy.threads().count();
      const Layout plain =
          Layout::blocked(IndexMap::ofBroadcast(shape, shape).bits,
                          static_cast<int>(std::clamp<int64_t>(perThread, 1, 4)), plan_.strategy.threads());
      offer(value, plain);
      layouts_.homes[value] = plain;
      spread();
    }
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  Layouts layouts_;
  Values values_;
  /// How many operations it takes to compute a tile from scalars.
  IdMap<ValueId, int> costs_{kMostRecomputedOps + 1};
  /// Loads that were offered a layout that does not suit them.
  std::map<OpId, Layout> refused_;
  std::priority_queue<std::tuple<int64_t, int, ValueId>> pending_;
  int age_ = 0;
};

}  // namespace

const Layout& Layouts::of(ValueId value) const {
  const std::optional<Layout>& home = homes[value];
  if (!home) internalError("a tile has no layout");
  return *home;
}

Layouts propagateLayouts(const AnalyzedKernel& kernel, const Plan& plan, const Anchors& anchors) {
  return Assigner(kernel, plan).run(anchors);
}

Layout reducedLayout(const Layout& operand, const Shape& shape, int axis, bool scatters) {
  const IndexMap toResult = IndexMap::ofReduction(shape, axis);
  Layout result = operand.through(toResult);
  if (!scatters) return result;
  for (size_t i = 0; i < result.lanes.size() && !result.registers.empty(); ++i) {
    if (operand.lanes[i] == 0 || result.lanes[i] != 0) continue;
    result.lanes[i] = result.registers.back();
    result.registers.pop_back();
  }
  return result;
}

Layout joinedLayout(const Layout& half) {
  Layout joined = half;
  for (Bits* bits : {&joined.registers, &joined.lanes, &joined.warps}) {
    for (uint32_t& bit : *bits) bit <<= 1;
  }
  joined.registers.insert(joined.registers.begin(), 1);
  return joined;
}

std::optional<Layout> halvedLayout(const Layout& joined) {
  if (position(joined.registers, 1) < 0) return std::nullopt;
  Layout half = joined.without(1);
  for (Bits* bits : {&half.registers, &half.lanes, &half.warps}) {
    for (uint32_t& bit : *bits) bit >>= 1;
  }
  return half;
}

}  // namespace despina::gpu
