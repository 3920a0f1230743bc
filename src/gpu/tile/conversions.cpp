#include "gpu/tile/conversions.h"

#include <algorithm>
#include <utility>

#include "gpu/plan/copies.h"
#include "gpu/plan/demands.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

class ConversionInserter {
 public:
  explicit ConversionInserter(TileKernel& tile)
      : tile_(tile), kernel_(tile.kernel), layouts_(tile.layouts), fn_(tile.consumer.fn) {}

  void visit(BlockId block, bool isLoopBody) {
    open_.push_back({block, isLoopBody});
    for (const ValueId argument : fn_.block(block).arguments) bindAsMade(argument);
    for (const OpId id : fn_.block(block).ops) {
      location_ = fn_.op(id).location;
      if (tile_.consumer.runsInPlace[id]) visit(id);
      open_.back().ops.push_back(id);
    }
    fn_.block(block).ops = std::move(open_.back().ops);
    open_.pop_back();
  }

 private:
  /// A block that is being rewritten. What is added to an outer one lands just before the construct that is open in it.
  struct OpenBlock {
    BlockId block;
    bool isLoopBody;
    std::vector<OpId> ops;
  };

  /// A layout in which a value can be had, for the rest of a block.
  struct Copy {
    Layout layout;
    BlockId block;
  };

  /// The first copy of a bound value is the one that was computed. Any other value is rematerialised.
  struct Holding {
    bool isBound = false;
    std::vector<Copy> copies;
  };

  using Holdings = std::map<ValueId, Holding>;

  void visit(OpId id) {
    const Op& op = fn_.op(id);
    if (info(op.kind).family == Family::Schedule) return visitSchedule(op);
    if (op.kind == OpKind::Barrier) return;
    if (tile_.tmaStores.stores.contains(id)) return meetAll(demandsIn(kernel_, id, layouts_.of(op.value())), depth());
    meetAll(demandsOf(kernel_, tile_.plan, layouts_, id), depth());
    if (info(op.kind).family == Family::Control) {
      for (const BlockId region : op.regions) visit(region, isLoop(op.kind));
    }
    for (const ValueId result : op.results) bindAsMade(result);
  }

  void visitSchedule(const Op& op) {
    if (op.kind == OpKind::Acquire) return visitAcquire(tile_.bufferOf(op));
    if (op.kind == OpKind::TmemStore) return meet({op.source(), tile_.tensorBufferOf(op).layout}, depth());
    if (!op.attributes.is<GroupAttributes>()) return;
    const LoadGroup& group = tile_.groupOf(op);
    const bool issues = op.kind == OpKind::StartCopies || op.kind == OpKind::CopyNext || op.kind == OpKind::LoadFirst ||
                        op.kind == OpKind::LoadNext || op.kind == OpKind::LoadEarly;
    if (issues) issueAhead(group);
    if (op.kind != OpKind::TakeLoads && op.kind != OpKind::LoadEarly) return;
    for (const OpId load : group.loads) bindAsMade(fn_.op(load).result());
  }

  void visitAcquire(const Buffer& buffer) {
    if (buffer.feed == Feed::Registers) return meet({buffer.value, layouts_.of(buffer.value)}, depth());
    if (buffer.isShifted) {
      const Layout rows = ShiftedLayouts::of(kernel_, buffer, tile_.plan.strategy.threads()).rows;
      meetAll(demandsIn(kernel_, buffer.load, rows), depth());
    }
    if (buffer.isRead) bind(buffer.value, layouts_.of(buffer.value));
  }

  /// These loads run before their place, so what is rematerialised for them is of no use to anything else.
  void issueAhead(const LoadGroup& group) {
    ahead_ = {group.loop, {}};
    for (const OpId load : group.loads) {
      const int buffer = tile_.plan.bufferOf(load);
      const std::vector<Layout> layouts =
          buffer < 0 ? std::vector{layouts_.accesses.at(load)}
                     : copyLayouts(kernel_, tile_.plan.buffers[buffer], tile_.plan.strategy.threads());
      for (const Layout& layout : layouts) meetAll(demandsIn(kernel_, load, layout), depth());
    }
    ahead_.reset();
  }

  int depth() const { return static_cast<int>(open_.size()) - 1; }

  /// -1 unless the block is open.
  int depthOf(BlockId block) const {
    const auto found = std::ranges::find(open_, block, &OpenBlock::block);
    return found == open_.end() ? -1 : static_cast<int>(found - open_.begin());
  }

  void bind(ValueId value, const Layout& layout) { holdings_[value] = {true, {{layout, open_.back().block}}}; }

  void bindAsMade(ValueId value) {
    if (fn_.type(value).elementCount() > 1) bind(value, layoutMade(kernel_, tile_.plan, layouts_, value));
  }

  Holding& holdingOf(ValueId value) {
    if (!ahead_) return holdings_[value];
    const bool isOfOtherIteration = ahead_->loop != kNoOp && kernel_.structure.isWithin(value, ahead_->loop);
    return isOfOtherIteration || !holdings_[value].isBound ? ahead_->holdings[value] : holdings_[value];
  }

  void meetAll(const Demands& demands, int usedAt) {
    for (const Demand& demand : demands) meet(demand, usedAt);
  }

  /// Sees to it that the value can be had in that layout, in the open block at the depth `usedAt`.
  void meet(const Demand& demand, int usedAt) {
    const auto& [value, layout] = demand;
    if (fn_.type(value).elementCount() == 1) return;
    Holding& holding = holdingOf(value);
    const bool isHeld = std::ranges::any_of(holding.copies, [&](const Copy& copy) {
      const int heldAt = depthOf(copy.block);
      return heldAt >= 0 && heldAt <= usedAt && copy.layout.hasSameThreads(demand.layout);
    });
    if (isHeld) return;
    if (holding.isBound) return convert(value, holding, layout, usedAt);
    // Lowering may rematerialise as far out as the value's own block.
    const int ownDepth = depthOf(kernel_.structure.blockOf(value));
    const int madeAt = ownDepth < 0 ? usedAt : std::min(ownDepth, usedAt);
    holding.copies.push_back({layout, open_[madeAt].block});
    meetAll(demandsIn(kernel_, fn_.definerId(value), layout), madeAt);
  }

  void convert(ValueId value, Holding& holding, const Layout& layout, int usedAt) {
    const Copy original = holding.copies.front();
    const int boundAt = depthOf(original.block);
    const bool crossesLoop = std::any_of(open_.begin() + boundAt + 1, open_.begin() + usedAt + 1,
                                         [](const OpenBlock& each) { return each.isLoopBody; });
    OpenBlock& place = open_[crossesLoop ? boundAt : usedAt];
    const OpId id = tile_.consumer.add(OpKind::Convert, location_, {}, {value});
    tile_.conversions.emplace(id, Conversion::of(original.layout, layout, {fn_.dtype(value)}));
    place.ops.push_back(id);
    holding.copies.push_back({layout, place.block});
  }

  /// While a pipeline's loads are looked at: their loop, and what has been rematerialised for them.
  struct Ahead {
    OpId loop;
    Holdings holdings;
  };

  TileKernel& tile_;
  const AnalyzedKernel& kernel_;
  const Layouts& layouts_;
  Function& fn_;
  std::vector<OpenBlock> open_;
  Holdings holdings_;
  std::optional<Ahead> ahead_;
  LocationId location_ = kNowhere;
};

}  // namespace

void insertConversions(TileKernel& tile) { ConversionInserter(tile).visit(Function::body(), false); }

}  // namespace despina::gpu
