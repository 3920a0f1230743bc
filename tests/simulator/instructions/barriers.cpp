// Named barriers, mbarriers, fences and register budgets.

#include <algorithm>
#include <numeric>

#include "block.h"
#include "fault.h"

namespace sim {
namespace {

void releaseIfComplete(Block& block, NamedBarrier& barrier) {
  uint32_t expected = barrier.expectedThreads;
  uint32_t arrived = 0;
  for (const Warp& warp : block.warps) {
    const bool hasArrived = (barrier.arrivedWarps >> warp.index & 1) != 0;
    if (hasArrived) arrived += 32;
    if (barrier.expectedThreads == 0 && (hasArrived || warp.liveLanes() != 0)) expected += 32;
  }
  if (arrived < expected) return;
  for (Warp& warp : block.warps) {
    if ((barrier.waitingWarps >> warp.index & 1) == 0) continue;
    warp.history.merge(barrier.gathering);
    warp.barrierState = BarrierState::Released;
  }
  barrier = {};
  block.noteProgress();
}

void arrive(Warp& warp, NamedBarrier& barrier, uint32_t threads, bool waits) {
  const uint32_t bit = 1U << warp.index;
  if (threads % 32 != 0) fail("a barrier's thread count must be a multiple of 32, not %u", threads);
  if ((barrier.arrivedWarps & bit) != 0) fail("a warp arrives twice at a barrier before it completes");
  if (barrier.arrivedWarps != 0 && barrier.expectedThreads != threads) fail("warps disagree on a barrier's count");
  barrier.expectedThreads = threads;
  barrier.arrivedWarps |= bit;
  barrier.gathering.merge(warp.history);
  warp.startEpoch();
  warp.block.noteProgress();
  if (!waits) return;
  barrier.waitingWarps |= bit;
  warp.barrierState = BarrierState::Waiting;
}

Action clusterBarrier(Decoder& d) {
  d.ignoreOrdering();
  d.take("aligned");
  return [waits = d.takeOneOf({"wait", "arrive"}) == 0](Warp& warp, Mask active) {
    if (!warp.converge(active)) return;
    Cluster& cluster = warp.block.cluster;
    if (!waits) {
      ++warp.clusterArrivals;
      cluster.gathering.merge(warp.history);
      warp.startEpoch();
      return warp.block.noteProgress();
    }
    for (const Block& block : cluster.blocks) {
      for (const Warp& other : block.warps) {
        if (other.liveLanes() != 0 && other.clusterArrivals < warp.clusterArrivals) return warp.stall();
      }
    }
    warp.history.merge(cluster.gathering);
  };
}

Action mapToBlock(Decoder& d) {
  d.ignore({"shared::cluster", "u32"});
  const Slot target = d.target(0);
  const Slot address = d.source(1);
  const auto map = [](uint64_t own, uint64_t rank) { return own | (rank + 1) << Block::kRankShift; };
  return lanewise(map, target, address, d.source(2));
}

Action namedBarrier(Decoder& d) {
  if (d.take("cluster")) return clusterBarrier(d);
  if (d.take("warp") && d.take("sync")) {
    return [members = d.source(0)](Warp& warp, Mask active) { warp.converge(active, warp[members][*Lanes{active}]); };
  }
  d.ignore({"cta", "aligned"});
  const bool waits = d.takeOneOf({"sync", "arrive"}) == 0;
  const Slot id = d.source(0);
  const Slot threads = d.operandCount() > 1 ? d.source(1) : d.constant(0);
  return [=](Warp& warp, Mask active) {
    if (!warp.converge(active)) return;
    const auto number = static_cast<uint32_t>(warp[id][*Lanes{active}]);
    if (number >= 16) fail("there is no barrier %u", number);
    NamedBarrier& barrier = warp.block.barriers[number];
    if (warp.barrierState == BarrierState::None) arrive(warp, barrier, warp[threads][*Lanes{active}], waits);
    if (warp.barrierState != BarrierState::Released) releaseIfComplete(warp.block, barrier);
    warp.stallUntilReleased();
  };
}

Mbarrier& mbarrierAt(Warp& warp, const Address& address, int lane) {
  const uint32_t anywhere = warp.sharedAddress(address, lane, 8);
  Block& owner = warp.block.ownerOf(anywhere);
  const uint32_t at = lowBits(anywhere, Block::kRankShift);
  Access who = warp.access(lane);
  who.atomic = true;
  owner.shared.read(at, 8, who, warp.history);  // its initialisation must be ordered before this
  return owner.mbarrier(at);
}

Action initialiseMbarrier(Decoder& d, Space space) {
  return [address = d.address(0, space), count = d.source(1)](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const uint32_t at = warp.sharedAddress(address, lane, 8);
      warp.write({Space::Shared, at}, &warp[count][lane], 8, lane);
      warp.block.initialiseMbarrier(at, warp[count][lane]);
    }
  };
}

Action arriveAtMbarrier(Decoder& d, Space space) {
  const bool expectsBytes = d.take("expect_tx");
  const Slot state = d.target(0);
  const Address address = d.address(1, space);
  const Slot amount = d.operandCount() > 2 ? d.source(2) : d.constant(1);
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      Mbarrier& barrier = mbarrierAt(warp, address, lane);
      const auto given = static_cast<uint32_t>(warp[amount][lane]);
      warp[state][lane] = barrier.phase;
      barrier.gathering.merge(warp.history);
      barrier.update(expectsBytes ? 1 : given, expectsBytes ? given : 0);
    }
    warp.startEpoch();
    warp.block.noteProgress();
  };
}

/// A phase's token is its number, so waiting on a token and on a parity are the same.
Action pollMbarrier(Decoder& d, Space space) {
  d.take("parity");
  return [target = d.target(0), address = d.address(1, space), phase = d.source(2)](Warp& warp, Mask active) {
    const Mbarrier* acquired = nullptr;
    for (const int lane : Lanes{active}) {
      Mbarrier& barrier = mbarrierAt(warp, address, lane);
      const auto isOver = [&] { return ((barrier.phase ^ warp[phase][lane]) & 1) != 0; };
      for (; !isOver() && !barrier.copies.empty(); barrier.copies.pop_front()) {
        barrier.copies.front()();
        warp.block.noteProgress();
      }
      if (!isOver()) warp.yield();
      if (isOver() && std::exchange(acquired, &barrier) != &barrier) warp.history.merge(barrier.completed);
      warp[target][lane] = isOver() ? 1 : 0;
    }
  };
}

Action mbarrier(Decoder& d) {
  d.ignoreOrdering();
  d.takeType();
  const Space space = d.takeSpace();
  if (d.take("init")) return initialiseMbarrier(d, space);
  if (d.take("arrive")) return arriveAtMbarrier(d, space);
  if (d.take("try_wait") || d.take("test_wait")) return pollMbarrier(d, space);
  const Address address = d.address(0, space);
  if (d.take("expect_tx")) {
    return [address, bytes = d.source(1)](Warp& warp, Mask active) {
      for (const int lane : Lanes{active}) mbarrierAt(warp, address, lane).update(0, lowBits(warp[bytes][lane], 32));
    };
  }
  d.take("inval");
  return [address](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) mbarrierAt(warp, address, lane).valid = false;
  };
}

/// Memory is sequentially consistent here, so only the fence towards the asynchronous proxy has anything to do.
Action fence(Decoder& d) {
  d.ignoreOrdering();
  d.ignore({"gl", "proxy", "mbarrier_init", "tensormap::generic"});
  const bool coversShared = d.takeSpace() != Space::Global;
  if (!d.take("async") || !coversShared) return [](Warp&, Mask) {};
  return [](Warp& warp, Mask) {
    warp.history.fenced = warp.history.seen;
    warp.startEpoch();
  };
}

Action setRegisterBudget(Decoder& d) {
  const bool grows = d.takeOneOf({"inc", "dec"}) == 0;
  d.ignore({"sync", "aligned", "u32"});
  const uint32_t wanted = d.immediate(0);
  if (wanted < 24 || wanted > 256 || wanted % 8 != 0) fail("a register budget is a multiple of 8 from 24 to 256");
  return [=](Warp& warp, Mask active) {
    if (!warp.converge(active)) return;
    const size_t warps = warp.block.warps.size();
    const uint32_t initial = warp.block.launch.kernel.registersPerThread();
    std::vector<uint32_t>& budgets = warp.block.registerBudgets;
    budgets.resize(warps, initial);
    uint32_t& budget = budgets[warp.index];
    if (grows ? wanted < budget : wanted > budget) fail("the register budget is %u already", budget);
    if (std::accumulate(budgets.begin(), budgets.end(), wanted) - budget > initial * warps) return warp.stall();
    budget = wanted;
    warp.block.noteProgress();
  };
}

}  // namespace

DecoderTable barrierInstructions() {
  return {{"bar", namedBarrier}, {"barrier", namedBarrier},         {"mbarrier", mbarrier}, {"fence", fence},
          {"membar", fence},     {"setmaxnreg", setRegisterBudget}, {"mapa", mapToBlock}};
}

}  // namespace sim
