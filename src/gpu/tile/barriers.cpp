#include "gpu/tile/barriers.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "gpu/analysis/dependence.h"
#include "gpu/tile/shared_use.h"
#include "ir/access.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Memory that some operations touch.
struct Footprint {
  std::set<Interval> shared;
  std::set<OpId> accesses;
  /// Loads and stores of tensor memory.
  std::set<OpId> moves;

  void add(const Footprint& other) {
    shared.insert(other.shared.begin(), other.shared.end());
    accesses.insert(other.accesses.begin(), other.accesses.end());
    moves.insert(other.moves.begin(), other.moves.end());
  }
};

/// What is known at one point of a loop's body, or of the kernel's.
struct State {
  /// The shared memory that slower warps may still read, and the accesses that they may still make.
  Footprint pending;
  /// Whether some path leads here from the top with no barrier.
  bool isExposed = true;

  void merge(const State& other) {
    pending.add(other.pending);
    isExposed |= other.isExposed;
  }
};

bool hasOrdering(const Op& op, Ordering ordering) {
  return op.isAtomic() && (op.atomic().ordering == ordering || op.atomic().ordering == Ordering::AcquireRelease);
}

class BarrierPlacer {
 public:
  explicit BarrierPlacer(TileKernel& tile) : tile_(tile), kernel_(tile.kernel), fn_(tile.consumer.fn) {}

  /// `exposed` gains what may be touched before the first barrier.
  void visit(BlockId block, State& state, Footprint& exposed) {
    std::vector<OpId> out;
    for (const OpId id : std::exchange(fn_.block(block).ops, {})) {
      const Op& op = fn_.op(id);
      const auto addBarrier = [&] {
        out.push_back(tile_.consumer.add(OpKind::Barrier, op.location));
        state = {.isExposed = false};
      };
      const Summary summary = isLoop(op.kind) ? visitLoop(id) : summaryOf(id);
      if (conflicts(state.pending, summary.first, kNoOp)) addBarrier();
      if (state.isExposed) exposed.add(summary.first);
      if (summary.hasBarrier) state = {.isExposed = false};
      state.pending.add(summary.last);
      if (op.kind == OpKind::If) visitBranch(id, state, exposed);
      out.push_back(id);
      // The whole program acquires, not just the threads that take part.
      if (hasOrdering(op, Ordering::Acquire) && !summary.hasBarrier && !kernel_.structure.uses(op.result()).empty())
        addBarrier();
    }
    fn_.block(block).ops = std::move(out);
  }

 private:
  /// An operation from outside: what it touches before its first barrier, and what is pending when it ends.
  struct Summary {
    Footprint first;
    Footprint last;
    bool hasBarrier = false;
  };

  Summary summaryOf(OpId id) const {
    const SharedUse use = SharedUse::of(tile_, id);
    Summary summary{.first = {.accesses = accessesOf(id)}, .hasBarrier = use.hasBarrier};
    if (!use.hasBarrier) summary.last.accesses = summary.first.accesses;
    if (fn_.op(id).attributes.is<TmemAttributes>()) summary.first.moves = summary.last.moves = {id};
    if (use.scratchBytes > 0) summary.first.shared = summary.last.shared = {tile_.shared.scratch.at(id)};
    for (const int buffer : use.opens) summary.first.shared.insert(tile_.shared.buffers.at(buffer));
    for (const int buffer : use.closes) summary.last.shared.insert(tile_.shared.buffers.at(buffer));
    return summary;
  }

  std::set<OpId> accessesOf(OpId id) const {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::StartCopies || op.kind == OpKind::LoadFirst || op.kind == OpKind::LoadNext) {
      const std::vector<OpId>& loads = tile_.groupOf(op).loads;
      return {loads.begin(), loads.end()};
    }
    // Nothing overlaps a store by TMA.
    const bool isAccess = info(op.kind).family == Family::Memory && tile_.consumer.runsInPlace[id] &&
                          !tile_.tmaStores.stores.contains(id);
    return isAccess ? std::set{id} : std::set<OpId>();
  }

  void visitBranch(OpId id, State& state, Footprint& exposed) {
    const Op& branch = fn_.op(id);
    const std::set<Interval> before = state.pending.shared;
    std::array sides{state, state};
    for (size_t i = 0; i < sides.size(); ++i) {
      visit(branch.regions[i], sides[i], exposed);
      // The next iteration will need a barrier for this side's scratch memory, and the other side must not pay for it.
      if (!std::ranges::includes(before, sides[i].pending.shared) && kernel_.repeatsInProgram(id) &&
          kernel_.isPlainBranch(id)) {
        endWithBarrier(branch.regions[i], branch);
        sides[i] = {.isExposed = false};
      }
    }
    state = sides[0];
    state.merge(sides[1]);
  }

  void endWithBarrier(BlockId block, const Op& owner) {
    const OpId barrier = tile_.consumer.add(OpKind::Barrier, owner.location);
    std::vector<OpId>& ops = fn_.block(block).ops;
    ops.insert(ops.end() - 1, barrier);
  }

  /// The body is looked at once, as if nothing were pending. Both the loop's entry and its back edge are then checked
  /// against what the body touches before its first barrier.
  Summary visitLoop(OpId id) {
    const Op& loop = fn_.op(id);
    Summary summary;
    State state;
    for (const BlockId region : loop.regions) {
      visit(region, state, summary.first);
      // A `while` loop ends after its first region.
      if (region != loop.regions.back()) summary.last.add(state.pending);
    }
    if (conflicts(state.pending, summary.first, id)) {
      endWithBarrier(loop.regions.back(), loop);
    } else {
      summary.last.add(state.pending);
    }
    return summary;
  }

  /// Unless `loop` is kNoOp, the two belong to different iterations of it.
  bool conflicts(const Footprint& earlier, const Footprint& later, OpId loop) const {
    for (const Interval& written : later.shared) {
      if (std::ranges::any_of(earlier.shared, [&](const Interval& read) { return read.overlaps(written); }))
        return true;
    }
    for (const OpId second : later.moves) {
      if (std::ranges::any_of(earlier.moves, [&](OpId first) { return mayCollide(fn_.op(first), fn_.op(second)); }))
        return true;
    }
    if (loop != kNoOp && fn_.op(loop).isLoopOverPrograms()) return false;
    for (const OpId second : later.accesses) {
      if (std::ranges::any_of(earlier.accesses, [&](OpId first) { return mustBeOrdered(first, second, loop); }))
        return true;
    }
    return false;
  }

  /// Whether two warps may meet in tensor memory. Only those of different warpgroups share lanes.
  bool mayCollide(const Op& first, const Op& second) const {
    if (tile_.consumer.warps == kWarpsPerGroup || (first.kind == OpKind::TmemLoad && second.kind == OpKind::TmemLoad))
      return false;
    const TensorBuffer& buffer = tile_.tensorBufferOf(first);
    const bool keepsOwners = buffer == tile_.tensorBufferOf(second) && !buffer.layout.hasCopies();
    const std::vector<Interval>& places = tile_.tensorMemory.buffers;
    return !keepsOwners && places[TileKernel::tmemNumber(first)].overlaps(places[TileKernel::tmemNumber(second)]);
  }

  bool mustBeOrdered(OpId first, OpId second, OpId loop) const {
    // The whole program releases, not just the threads that take part.
    if (hasOrdering(fn_.op(second), Ordering::Release)) return true;
    if (fn_.op(first).kind == OpKind::Load && fn_.op(second).kind == OpKind::Load) return false;
    if (loop != kNoOp) return mayIntersectAcross(kernel_, loop, first, second);
    return mayIntersect(kernel_, first, second) && !haveSameOwners(first, second);
  }

  /// Whether the two accesses reach each address from one and the same thread.
  bool haveSameOwners(OpId firstId, OpId secondId) const {
    if (tile_.plan.bufferOf(firstId) >= 0 || tile_.plan.bufferOf(secondId) >= 0) return false;
    const Access first = Access::of(fn_.op(firstId));
    const Access second = Access::of(fn_.op(secondId));
    const Type& type = fn_.type(second.value);
    if (fn_.type(first.value) != type || first.pointer != second.pointer) return false;
    const Layout& layout = tile_.layouts.accesses.at(secondId);
    const bool onlyFirstCopies = fn_.op(firstId).kind != OpKind::Load && fn_.op(secondId).kind != OpKind::Load;
    if (!tile_.layouts.accesses.at(firstId).hasSameThreads(layout) || (layout.hasCopies() && !onlyFirstCopies))
      return false;
    if (type.isScalar()) return true;
    return type.rank() == 1 && fn_.type(first.pointer).isScalar() && first.box[0].stride == second.box[0].stride &&
           fn_.constantInteger(first.box[0].stride).value_or(0) != 0;
  }

  TileKernel& tile_;
  const AnalyzedKernel& kernel_;
  Function& fn_;
};

}  // namespace

void placeBarriers(TileKernel& tile) {
  State state;
  Footprint exposed;
  BarrierPlacer(tile).visit(Function::body(), state, exposed);
}

}  // namespace despina::gpu
