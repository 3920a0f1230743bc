#include "gpu/plan/tma_stores.h"

#include <algorithm>

#include "gpu/analysis/dependence.h"

namespace despina::gpu {

using namespace ir;

namespace {

bool mayFollowItself(const AnalyzedKernel& kernel, OpId store) {
  for (OpId loop = kernel.innermostLoop(store); loop != kNoOp; loop = kernel.innermostLoop(loop)) {
    if (mayIntersectAcross(kernel, loop, store, store)) return true;
  }
  return false;
}

/// Whether TMA's reducing store, which is relaxed and gives nothing back, could stand in for the access.
bool isUnorderedSum(const AnalyzedKernel& kernel, OpId id) {
  const Op& op = kernel.fn.op(id);
  if (op.kind != OpKind::Atomic || op.atomic().kind != AtomicKind::Add) return false;
  const DType dtype = kernel.fn.dtype(op.value());
  if (dtype != DType::F32 && dtype != DType::F16 && dtype != DType::BF16) return false;
  if (!kernel.structure.uses(op.result()).empty() || op.atomic().scope == Scope::System) return false;
  if (op.atomic().ordering == Ordering::Relaxed) return true;
  // A release that no write precedes publishes nothing.
  bool isPast = false;
  for (const OpId other : kernel.accesses) {
    isPast |= other == id;
    if (other == id || kernel.fn.op(other).kind == OpKind::Load) continue;
    if (!isPast || kernel.repeatsInProgram(other)) return false;
  }
  return true;
}

std::optional<TmaStore> analyzeStore(const AnalyzedKernel& kernel, const Layouts& layouts, OpId id, MapStyle style) {
  constexpr int kMostPieceBytes = 2048;
  const Op& op = kernel.fn.op(id);
  if (op.kind != OpKind::Store && !isUnorderedSum(kernel, id)) return {};
  // The copies are in no order with anything else.
  for (const OpId other : kernel.accesses) {
    const OpKind kind = kernel.fn.op(other).kind;
    const bool mayPublish = kind != OpKind::Load && kind != OpKind::Store && !isUnorderedSum(kernel, other);
    if (other != id && (kernel.mayOverlap(id, other) || mayPublish)) return {};
  }
  const std::optional<TmaBox> box = TmaBox::of(kernel, id, style);
  const Layout& layout = layouts.of(op.value());
  if (!box || box->axes[1].axis < 0 || layout.hasCopies()) return {};

  const auto withinWarp = [&](const TmaBox::Axis& axis, int most) {
    Bits bits = axisBits(kernel.fn.shape(op.value()), axis.axis);
    bits.erase(std::ranges::find_first_of(bits, layout.warps), bits.end());
    bits.resize(std::min<size_t>(bits.size(), log2(most)));
    return bits;
  };
  const Bits columns = withinWarp(box->axes[0], kBankRowBytes / box->elementBytes);
  const Bits rows = withinWarp(box->axes[1], kMostPieceBytes / (box->elementBytes << columns.size()));
  TmaStore store{*box, {{1 << rows.size(), 1 << columns.size()}, 1, box->elementBytes}, columns + rows};
  store.pieces = layout.without(span(store.within)).registers;
  store.mayFollowItself = mayFollowItself(kernel, id);
  const bool holdsLanes = (span(layout.lanes) & ~span(store.within)) == 0;
  return holdsLanes && store.piece.rowBytes() >= kSectorBytes && rows.size() >= 3 ? std::optional(store) : std::nullopt;
}

}  // namespace

TmaStores TmaStores::choose(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int bytes) {
  TmaStores chosen;
  if (!plan.hasProducer() || kernel.programsInteract()) return chosen;
  const int mostPerWarp = bytes / plan.strategy.warps;
  for (const OpId id : kernel.accesses) {
    const std::optional<TmaStore> store = analyzeStore(kernel, layouts, id, plan.strategy.target.mapStyle);
    if (!store || store->piece.bytes() > mostPerWarp) continue;
    const int wanted = store->piece.bytes() << store->pieces.size();
    chosen.stagingBytesPerWarp = std::max(chosen.stagingBytesPerWarp, std::min(wanted, mostPerWarp));
    chosen.stores.emplace(id, *store);
  }
  return chosen;
}

}  // namespace despina::gpu
