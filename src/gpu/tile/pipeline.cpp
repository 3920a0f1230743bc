#include "gpu/tile/pipeline.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "gpu/tile/accumulators.h"

namespace despina::gpu {

using namespace ir;

namespace {

using Ops = std::vector<OpId>;

/// Finds the loads that run early or elsewhere, and the operations that serve only to find their addresses.
class MovedOps {
 public:
  MovedOps(const TileKernel& tile, const Prefetches& prefetches) : tile_(tile), prefetches_(prefetches) {
    findIn(Function::body());
  }

  bool contains(OpId id) const { return needs_[id] != Need::InPlace; }

 private:
  enum class Need : uint8_t { InPlace, ByProducer, ByPrefetch };

  void findIn(BlockId block) {
    const Ops& ops = tile_.kernel.fn.block(block).ops;
    for (auto id = ops.rbegin(); id != ops.rend(); ++id) {
      for (const BlockId region : tile_.kernel.fn.op(*id).regions) findIn(region);
      needs_[*id] = needOf(*id);
    }
  }

  Need needOf(OpId id) const {
    const AnalyzedKernel& kernel = tile_.kernel;
    if (const int buffer = tile_.plan.bufferOf(id); buffer >= 0) {
      return tile_.plan.buffers[buffer].isProduced() ? Need::ByProducer : Need::ByPrefetch;
    }
    if (prefetches_.toRegisters.contains(id) || prefetches_.hoisted.contains(id)) return Need::ByPrefetch;
    const Op& op = kernel.fn.op(id);
    if (op.results.size() != 1 || !op.regions.empty() || kernel.fn.mustRun(id)) return Need::InPlace;
    Need need = Need::ByProducer;
    for (const analysis::Use use : kernel.structure.uses(op.result())) {
      const Need user = needs_[use.op];
      const bool isBeside = kernel.structure.blockOf(use.op) == kernel.structure.blockOf(id);
      if (user == Need::InPlace || (user == Need::ByPrefetch && !isBeside)) return Need::InPlace;
      need = std::max(need, user);
    }
    return need;
  }

  const TileKernel& tile_;
  const Prefetches& prefetches_;
  IdMap<OpId, Need> needs_;
};

/// Writes one block of the consumer, from the kernel's.
class BlockScheduler {
 public:
  BlockScheduler(TileKernel& tile, const Prefetches& prefetches, const MovedOps& moved, BlockId block)
      : tile_(tile),
        prefetches_(prefetches),
        moved_(moved),
        kernel_(tile.kernel),
        fn_(kernel_.fn),
        plan_(tile.plan),
        block_(block),
        ops_(fn_.block(block).ops),
        owner_(kernel_.structure.ownerOf(block)) {
    bool isStraight = true;
    for (int i = 0; i < ops_.size(); ++i) {
      positions_[ops_[i]] = i;
      const OpKind kind = fn_.op(ops_[i]).kind;
      isStraight &= kind != OpKind::Dot && info(kind).family != Family::Control;
      if (isStraight && kind == OpKind::Load && !moved.contains(ops_[i])) lastLoadInPlace_ = i;
    }
    for (int buffer = 0; buffer < plan_.buffers.size(); ++buffer) addLifetime(buffer);
  }

  /// Gives the operations that must follow the loop whose body this is.
  Ops run() {
    schedule();
    if (!inFlight_.empty()) {
      // Now that we know what stays in flight, the top of the loop must expect it.
      for (Flight& flight : inFlight_) flight.isPrevious = true;
      for (Lifetime& lifetime : lifetimes_) lifetime.isHeldOver = lifetime.isHeld;
      schedule();
    }
    tile_.consumer.fn.block(block_).ops = std::exchange(out_, {});
    if (!inFlight_.empty()) emit(OpKind::AwaitDots, AwaitAttributes{.pending = 0});
    for (const Lifetime& lifetime : lifetimes_) {
      if (lifetime.isHeld)
        emit(OpKind::Release, BufferAttributes{.buffer = lifetime.buffer}, {fn_.op(owner_).tripCount()});
    }
    return std::move(out_);
  }

 private:
  /// A buffer that belongs to this block, and the positions of the operations that need it first and last.
  struct Lifetime {
    int buffer;
    int first;
    int last;
    bool isHeld = false;
    /// Whether the previous iteration's slot is still held.
    bool isHeldOver = false;
  };

  /// An asynchronous dot that has been issued and not waited for.
  struct Flight {
    OpId dot;
    bool isPrevious = false;
  };

  void emit(OpKind kind, Attributes attributes = {}, Values operands = {}) {
    const OpId beside = ops_[std::min<size_t>(position_, ops_.size() - 1)];
    out_.push_back(tile_.consumer.add(kind, fn_.op(beside).location, std::move(attributes), std::move(operands)));
  }

  void emit(OpKind kind, const LoadGroup& group) {
    if (!group.loads.empty()) emit(kind, GroupAttributes{.group = tile_.numberOf(group)});
  }

  LoadGroup groupOf(OpId loop, BlockId block, const std::set<OpId>& chosen) const {
    LoadGroup group{loop};
    std::ranges::copy_if(fn_.block(block).ops, std::back_inserter(group.loads),
                         [&](OpId id) { return chosen.contains(id); });
    return group;
  }

  LoadGroup asyncCopiesOf(OpId loop) const {
    LoadGroup group{loop};
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.feed == Feed::AsyncCopy && kernel_.loopOf(buffer.load) == loop) group.loads.push_back(buffer.load);
    }
    return group;
  }

  int positionOf(OpId op) const { return positions_.at(kernel_.ancestorIn(block_, op)); }

  bool reads(OpId dot, int buffer) const { return plan_.dots.at(dot).reads(buffer); }

  int firstUse(ValueId value) const {
    int first = static_cast<int>(ops_.size());
    for (const analysis::Use use : kernel_.structure.uses(value)) {
      const Op& user = fn_.op(use.op);
      const bool isFree = user.kind == OpKind::View || user.kind == OpKind::Reshape;
      first = std::min(first, isFree ? firstUse(user.result()) : positionOf(use.op));
    }
    return first;
  }

  void addLifetime(int buffer) {
    const Buffer& held = plan_.buffers[buffer];
    if (kernel_.structure.blockOf(held.value) != block_) return;
    Lifetime lifetime{buffer, held.feed == Feed::Registers ? static_cast<int>(ops_.size()) : firstUse(held.value), 0};
    for (const OpId dot : kernel_.dots) {
      if (!reads(dot, buffer)) continue;
      lifetime.first = std::min(lifetime.first, positionOf(dot));
      lifetime.last = std::max(lifetime.last, positionOf(dot));
    }
    lifetime.last = std::max(lifetime.last, lifetime.first - 1);
    lifetimes_.push_back(lifetime);
  }

  void schedule() {
    out_.clear();
    for (Lifetime& lifetime : lifetimes_) lifetime.isHeld = false;
    position_ = 0;
    hasDrained_ = false;
    startBlock();
    for (; position_ < ops_.size() - 1; ++position_) {
      fetchOperands();
      scheduleOp(ops_[position_]);
      if (position_ == lastLoadInPlace_) lookAhead();
      releaseBuffers(position_);
    }
    fetchOperands();
    await([&](const Flight& flight) { return flight.isPrevious || !canStayInFlight(tile_, flight.dot); });
    // The assembler lets a loop rewrite an operand's registers only if at some point no dot is in flight.
    await([&](const Flight& flight) {
      return !hasDrained_ && tile_.isWgmma(flight.dot) && plan_.dots.at(flight.dot).left.buffer < 0;
    });
    copyNext();
    releaseBuffers(position_);
    out_.push_back(ops_.back());
  }

  void startBlock() {
    owesCopies_ = !asyncCopiesOf(owner_).loads.empty();
    wasReadAtTop_ = isSlotBeingRead();
    // First, since its fence would wait for the loads.
    emit(OpKind::AwaitCopies, asyncCopiesOf(owner_));
    emit(OpKind::TakeLoads, groupOf(owner_, block_, prefetches_.toRegisters));
    emit(OpKind::LoadEarly, groupOf(kNoOp, block_, prefetches_.hoisted));
    if (lastLoadInPlace_ < 0) lookAhead();
  }

  /// The L1 cache answers loads in order, so those for the next iteration come after all that this one waits for.
  void lookAhead() {
    loadNextBefore(kNoOp);
    emit(OpKind::Prefetch, groupOf(owner_, block_, prefetches_.toCache));
  }

  /// Issues the loads that belong just before this dot, or with none, all others.
  void loadNextBefore(OpId dot) {
    LoadGroup group = groupOf(owner_, block_, prefetches_.toRegisters);
    std::erase_if(group.loads, [&](OpId load) { return dotAfter(load) != dot; });
    emit(OpKind::LoadNext, group);
  }

  OpId dotAfter(OpId load) const {
    if (!prefetches_.throughRegisters.contains(load)) return kNoOp;
    const auto found = std::find_if(ops_.begin() + firstUse(fn_.op(load).result()), ops_.end(),
                                    [&](OpId id) { return fn_.op(id).kind == OpKind::Dot; });
    return found == ops_.end() ? kNoOp : *found;
  }

  /// Whether a dot of the last iteration may still be reading what `cp.async` fetched for it.
  bool isSlotBeingRead() const {
    return std::ranges::any_of(lifetimes_, [&](const Lifetime& lifetime) {
      return plan_.buffers[lifetime.buffer].feed == Feed::AsyncCopy && isBeingRead(lifetime.buffer, true);
    });
  }

  bool isBeingRead(int buffer, bool byPrevious) const {
    return std::ranges::any_of(
        inFlight_, [&](const Flight& flight) { return flight.isPrevious == byPrevious && reads(flight.dot, buffer); });
  }

  /// Called before the threads turn to other work, so that dots that need none are already running meanwhile.
  void copyNext() {
    if (!owesCopies_ || isSlotBeingRead()) return;
    // The barrier in `await_copies` frees the last iteration's slots, unless a `wgmma` was still reading them then.
    if (wasReadAtTop_ && plan_.usesWgmma()) emit(OpKind::Barrier);
    emit(OpKind::CopyNext, asyncCopiesOf(owner_));
    owesCopies_ = false;
  }

  /// Gets all that the next operation takes to where it takes it.
  void fetchOperands() {
    moveTiles(OpKind::TmemLoad, plan_.tensorMemory.loads);
    acquireBuffers();
    moveTiles(OpKind::TmemStore, plan_.tensorMemory.stores);
  }

  void moveTiles(OpKind kind, const std::multimap<OpId, TensorMove>& moves) {
    for (auto [each, end] = moves.equal_range(ops_[position_]); each != end; ++each) {
      const TensorMove& move = each->second;
      await([&](const Flight& flight) { return occupies(plan_, flight.dot, flight.isPrevious, move.buffer); });
      emit(kind, TmemAttributes{.tmem = move.buffer}, {move.value});
    }
  }

  void acquireBuffers() {
    // Loads come first, since a buffer may be filled from one.
    bool hasWritten = false;
    for (Lifetime& lifetime : lifetimes_) {
      if (lifetime.first != position_) continue;
      awaitValue(plan_.buffers[lifetime.buffer].value);
      // A vector takes many registers for its size, so it is read only once the dots in flight have given theirs back.
      if (plan_.buffers[lifetime.buffer].panels.rowCount() == 1) {
        for (const ValueId operand : fn_.op(ops_[position_]).operands) awaitValue(operand);
      }
      emit(OpKind::Acquire, BufferAttributes{.buffer = lifetime.buffer});
      lifetime.isHeld = true;
      hasWritten |= plan_.buffers[lifetime.buffer].feed == Feed::Registers;
    }
    // A dot by `tcgen05` starts with a barrier of its own.
    if (hasWritten && !plan_.isTcgen05(ops_[position_])) emit(OpKind::Barrier);
    releaseBuffers(position_ - 1);
  }

  /// Hands back what is needed by no operation after `done`, and by no dot in flight.
  void releaseBuffers(int done) {
    for (Lifetime& lifetime : lifetimes_) {
      if (lifetime.isHeldOver && !isBeingRead(lifetime.buffer, true)) {
        emit(OpKind::Release, BufferAttributes{.buffer = lifetime.buffer}, {kernel_.iterationOf(owner_)});
        lifetime.isHeldOver = false;
      }
      if (lifetime.isHeld && lifetime.last <= done && !isBeingRead(lifetime.buffer, false)) {
        emit(OpKind::Release, BufferAttributes{.buffer = lifetime.buffer});
        lifetime.isHeld = false;
      }
    }
  }

  /// Waits for the youngest dot for which `isNeeded` holds, and so for all before it.
  template <typename Predicate>
  void await(Predicate isNeeded) {
    const auto youngest = std::find_if(inFlight_.rbegin(), inFlight_.rend(), isNeeded);
    if (youngest == inFlight_.rend()) return;
    copyNext();
    inFlight_.erase(inFlight_.begin(), youngest.base());
    hasDrained_ |= inFlight_.empty();
    emit(OpKind::AwaitDots, AwaitAttributes{.pending = static_cast<int>(inFlight_.size())});
    releaseBuffers(position_ - 1);
  }

  void awaitAll() {
    await([](const Flight&) { return true; });
  }

  /// For a value in registers. One in tensor memory is waited for when it is loaded.
  void awaitValue(ValueId value) {
    await([&](const Flight& flight) {
      if (!tile_.isWgmma(flight.dot)) return false;
      return value == (flight.isPrevious ? carriedAccumulator(tile_, flight.dot) : fn_.op(flight.dot).result());
    });
  }

  /// Whether the operation makes the next iteration's operand, which goes into the registers that the dot reads.
  bool replacesOperand(const Op& op, OpId dot) const {
    const DotPlan::Side& left = plan_.dots.at(dot).left;
    const Values sources = kernel_.structure.sources(left.value);
    return tile_.isWgmma(dot) && left.buffer < 0 && std::ranges::find_first_of(op.results, sources) != op.results.end();
  }

  void scheduleOp(OpId id) {
    const Op& op = fn_.op(id);
    if (info(op.kind).family == Family::Control) return scheduleControl(id);
    if (op.kind == OpKind::Dot) loadNextBefore(id);
    if (moved_.contains(id)) {
      tile_.consumer.runsInPlace[id] = false;
    } else if (tile_.isWgmma(id)) {
      prepareWgmma(id);
    } else if (plan_.isTcgen05(id)) {
      prepareTcgen05(id);
    } else {
      prepareOther(id);
    }
    out_.push_back(id);
  }

  void prepareOther(OpId id) {
    const Op& op = fn_.op(id);
    // Anything else that involves registers or memory in ways the assembler cannot follow would serialise the dots.
    if (info(op.kind).family == Family::Statement || op.kind == OpKind::InlineAsm) awaitAll();
    for (const ValueId operand : op.operands) awaitValue(operand);
    await([&](const Flight& flight) { return replacesOperand(op, flight.dot); });
    if (!op.results.empty() && tile_.layouts.isRematerialized[op.result()]) {
      tile_.consumer.runsInPlace[id] = false;
    } else if (op.results.empty() || !fn_.type(op.result()).isScalar()) {
      copyNext();
    }
  }

  void prepareWgmma(OpId id) {
    const Op& op = fn_.op(id);
    const ValueId carried = carriedAccumulator(tile_, id);
    awaitValue(op.lhs());
    awaitValue(op.rhs());
    if (op.accumulator() != carried) {
      awaitValue(op.accumulator());
      if (carried != kNoValue) awaitValue(carried);
    }
    const ValueId reused = carried != kNoValue ? carried : spentAccumulator(tile_, id);
    if (reused != kNoValue) tile_.accumulators[id] = reused;
    inFlight_.push_back({id});
  }

  /// Dots on the same sums run in order only if their instructions have the same shape.
  void prepareTcgen05(OpId id) {
    const auto sumsOf = [&](OpId dot) { return plan_.dots.at(dot).sumsBuffer(); };
    await([&](const Flight& flight) {
      return sumsOf(flight.dot) == sumsOf(id) && plan_.dots.at(flight.dot).depthStep != plan_.dots.at(id).depthStep;
    });
    await([&](const Flight& flight) { return inFlight_.size() == kMostDotsInFlight && &flight == &inFlight_.front(); });
    inFlight_.push_back({id});
  }

  void scheduleControl(OpId id) {
    const Op& op = fn_.op(id);
    if (kernel_.isPlainBranch(id)) {
      for (const ValueId input : kernel_.inputsOf(id)) awaitValue(input);
    } else {
      awaitAll();
    }
    copyNext();
    emit(OpKind::StartCopies, asyncCopiesOf(id));
    emit(OpKind::LoadFirst, groupOf(id, op.regions[0], prefetches_.toRegisters));
    out_.push_back(id);
    // This block may be scheduled twice, but those within it need not be.
    const auto [following, isNew] = afterControl_.try_emplace(id);
    if (isNew) {
      for (const BlockId region : op.regions)
        following->second = BlockScheduler(tile_, prefetches_, moved_, region).run();
    }
    std::ranges::copy(following->second, std::back_inserter(out_));
    emit(OpKind::EndCopies, asyncCopiesOf(id));
  }

  TileKernel& tile_;
  const Prefetches& prefetches_;
  const MovedOps& moved_;
  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  BlockId block_;
  const Ops& ops_;
  OpId owner_;
  std::map<OpId, int> positions_;
  std::vector<Lifetime> lifetimes_;
  /// Oldest first.
  std::deque<Flight> inFlight_;
  Ops out_;
  std::map<OpId, Ops> afterControl_;
  int position_ = 0;
  /// The position of the last load that is not run early, before any dot or control flow; or -1.
  int lastLoadInPlace_ = -1;
  /// Whether this iteration has had a moment with no dot in flight.
  bool hasDrained_ = false;
  bool owesCopies_ = false;
  bool wasReadAtTop_ = false;
};

}  // namespace

void pipelineConsumer(TileKernel& tile, const Prefetches& prefetches) {
  BlockScheduler(tile, prefetches, MovedOps(tile, prefetches), Function::body()).run();
}

}  // namespace despina::gpu
