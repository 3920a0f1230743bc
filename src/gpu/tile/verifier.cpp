#include "gpu/tile/verifier.h"

#include <algorithm>
#include <deque>
#include <set>

#include "gpu/tile/accumulators.h"
#include "gpu/tile/shared_use.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Runs the consumer in the abstract.
class AsynchronyChecker {
 public:
  explicit AsynchronyChecker(const TileKernel& tile) : tile_(tile), fn_(tile.consumer.fn) {}

  void run() {
    state_.held.resize(tile_.plan.buffers.size());
    check(Function::body());
    require(state_.inFlight.empty(), "a dot is still in flight");
    require(std::ranges::all_of(state_.held, [](const Slots& slots) { return slots.empty(); }),
            "a buffer is still held");
  }

 private:
  /// For each slot that is held, oldest first: how many dots in flight read it.
  using Slots = std::deque<int>;

  struct Flight {
    OpId dot;
    /// Whether it is from an earlier iteration, so that its result now goes by another name.
    bool isPrevious = false;

    bool operator==(const Flight&) const = default;
  };

  struct State {
    std::deque<Flight> inFlight;
    std::vector<Slots> held;
    /// The buffers that threads have written since the last barrier.
    std::set<int> unpublished;
    bool hasTurn = false;

    bool operator==(const State&) const = default;
  };

  void require(bool condition, const char* rule) const {
    if (!condition)
      internalError(format("invalid tile IR: {}\n{}", rule, print(fn_, {.marked = current_, .remark = rule})));
  }

  void check(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      current_ = id;
      if (tile_.consumer.runsInPlace[id]) check(id);
    }
  }

  void check(OpId id) {
    const Op& op = fn_.op(id);
    const bool hasBarrier = SharedUse::of(tile_, id).hasBarrier;
    require(!state_.hasTurn || !hasBarrier, "a barrier falls within a turn");
    if (hasBarrier) state_.unpublished.clear();
    for (const Flight& flight : state_.inFlight) require(!disturbs(id, flight), "it uses a dot that is in flight");
    switch (op.kind) {
      case OpKind::If: return checkBranch(op);
      case OpKind::For:
      case OpKind::While: return checkLoop(id);
      case OpKind::Dot: return checkDot(id);
      case OpKind::AwaitDots: return await(TileKernel::pendingDots(op));
      case OpKind::Acquire:
        if (tile_.bufferOf(op).feed == Feed::Registers) state_.unpublished.insert(TileKernel::bufferNumber(op));
        return state_.held[TileKernel::bufferNumber(op)].push_back(0);
      case OpKind::Release: return release(op);
      case OpKind::TakeTurn:
      case OpKind::PassTurn:
        require(state_.hasTurn == (op.kind == OpKind::PassTurn), "turns are not taken and passed alternately");
        state_.hasTurn = !state_.hasTurn;
        return;
      default: return;
    }
  }

  ValueId accumulatorOf(OpId dot) const {
    return tile_.accumulators.contains(dot) ? tile_.accumulators.at(dot) : kNoValue;
  }

  bool disturbs(OpId id, const Flight& flight) const {
    const Op& op = fn_.op(id);
    if (tile_.plan.isTcgen05(flight.dot))
      return op.attributes.is<TmemAttributes>() &&
             occupies(tile_.plan, flight.dot, flight.isPrevious, TileKernel::tmemNumber(op));
    const ValueId inPlace = accumulatorOf(flight.dot);
    if (inPlace != kNoValue && (op.kind == OpKind::Yield || id == flight.dot)) return false;
    return std::ranges::count(op.operands, flight.isPrevious ? inPlace : fn_.op(flight.dot).result()) > 0;
  }

  void checkBranch(const Op& branch) {
    State before = state_;
    check(branch.regions[0]);
    std::swap(before, state_);
    check(branch.regions[1]);
    require(before == state_, "the two sides of a branch end in different states");
  }

  /// If the first iteration leaves something behind, the second stands for all the rest.
  void checkLoop(OpId id) {
    const Op& loop = fn_.op(id);
    const auto iterate = [&] {
      const State before = state_;
      for (const BlockId region : loop.regions) check(region);
      for (Flight& flight : state_.inFlight) flight.isPrevious = true;
      return before == state_;
    };
    if (loop.kind == OpKind::For) zeros_.insert(tile_.kernel.iterationOf(id));
    const bool isSteady = iterate();
    if (loop.kind == OpKind::For) zeros_.erase(tile_.kernel.iterationOf(id));
    require(isSteady || iterate(), "each iteration leaves more behind");
  }

  std::vector<int> buffersOf(OpId dot) const {
    std::vector<int> buffers{tile_.plan.dots.at(dot).left.buffer, tile_.plan.dots.at(dot).right.buffer};
    std::erase(buffers, -1);
    return buffers;
  }

  void checkDot(OpId id) {
    for (const int buffer : buffersOf(id)) {
      require(!state_.held[buffer].empty(), "it reads a buffer that is not held");
      require(!state_.unpublished.contains(buffer), "it reads a buffer that other warps may still be writing");
      if (tile_.isAsynchronous(id)) ++state_.held[buffer].back();
    }
    if (tile_.isAsynchronous(id)) state_.inFlight.push_back({id});
    require(!tile_.plan.isTcgen05(id) || state_.inFlight.size() <= kMostDotsInFlight, "too many dots are in flight");
  }

  void await(size_t pending) {
    for (; state_.inFlight.size() > pending; state_.inFlight.pop_front()) {
      for (const int buffer : buffersOf(state_.inFlight.front().dot))
        --*std::ranges::find_if(state_.held[buffer], [](int readers) { return readers > 0; });
    }
  }

  void release(const Op& op) {
    if (!op.operands.empty() && zeros_.contains(op.tripCount())) return;
    Slots& slots = state_.held[TileKernel::bufferNumber(op)];
    require(!slots.empty(), "the buffer is not held");
    require(slots.front() == 0, "a dot in flight still reads the buffer");
    slots.pop_front();
  }

  const TileKernel& tile_;
  const Function& fn_;
  State state_;
  /// The counters of the loops whose first iteration is being run.
  std::set<ValueId> zeros_;
  OpId current_ = kNoOp;
};

}  // namespace

void verify(const TileKernel& tile) {
  ir::verify(tile.consumer.fn);
  if (tile.producer) ir::verify(tile.producer->fn);
  AsynchronyChecker(tile).run();
}

}  // namespace despina::gpu
