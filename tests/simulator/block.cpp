#include "block.h"

#include <algorithm>

#include "fault.h"

namespace sim {
namespace {

constexpr uint32_t kIdleRoundLimit = 20'000;
constexpr uint64_t kInstructionLimit = 200'000'000;
constexpr int kWarpAndWarpgroupAgents = 40;

}  // namespace

void run(Launch& launch) {
  Cluster cluster;
  for (uint32_t rank = 0; rank < launch.clusterSize; ++rank) cluster.blocks.emplace_back(launch, cluster, rank);
  for (uint32_t z = 0; z < launch.grid[2]; ++z) {
    for (uint32_t y = 0; y < launch.grid[1]; ++y) {
      for (uint32_t x = 0; x < launch.grid[0]; x += launch.clusterSize) cluster.run({x, y, z});
    }
  }
}

void Cluster::run(Dim3 firstBlock) {
  const auto inEachBlock = [&](const auto& act) {
    for (Block& block : blocks) {
      try {
        act(block);
      } catch (const Fault& fault) {
        const auto [x, y, z] = block.id;
        throw Fault(printed("%s\n  in block (%u, %u, %u)", fault.what(), x, y, z), fault.status);
      }
    }
  };
  gathering = {};
  inEachBlock([&](Block& block) { block.start({firstBlock[0] + block.rank, firstBlock[1], firstBlock[2]}); });
  for (idleRounds = 0; std::any_of(blocks.begin(), blocks.end(), std::mem_fn(&Block::isAlive)); ++idleRounds) {
    inEachBlock(std::mem_fn(&Block::takeTurn));
  }
  inEachBlock(std::mem_fn(&Block::drain));
}

void Mbarrier::update(int64_t arrivals, int64_t bytes) {
  pendingArrivals -= arrivals;
  pendingBytes += bytes;
  if (pendingArrivals < 0) fail("an mbarrier gets more arrivals in one phase than its count of %u", count);
  if (pendingArrivals != 0 || pendingBytes != 0) return;
  ++phase;
  pendingArrivals = count;
  completed = gathering;
  ++gathering.seen[agent];
}

Block::Block(Launch& launch, Cluster& cluster, uint32_t rank)
    : launch(launch),
      cluster(cluster),
      rank(rank),
      shared(launch.program.syntax, launch.program.syntax.dynamicSharedStart + launch.dynamicSharedBytes,
             kWarpAndWarpgroupAgents) {
  for (uint32_t first = 0; first < launch.threadCount(); first += 32) {
    const int lanes = static_cast<int>(std::min(32U, launch.threadCount() - first));
    warps.emplace_back(*this, first / 32, lowBits(kAllLanes, lanes));
  }
}

void Block::start(Dim3 blockId) {
  id = blockId;
  shared.poison();
  tensorMemory.reset();
  barriers.clear();
  mbarriers_.clear();
  wgmmaWaits = {};
  registerBudgets.clear();
  instructions_ = 0;
  for (Warp& warp : warps) warp.reset();
}

bool Block::isAlive() const {
  return std::any_of(warps.begin(), warps.end(), [](const Warp& warp) { return warp.liveLanes() != 0; });
}

void Block::takeTurn() {
  if (cluster.idleRounds == kIdleRoundLimit && isAlive()) {
    std::string report = "deadlock";
    for (const Warp& warp : warps) report += warp.describeWait();
    throw Fault(report);
  }
  // Odd blocks take their warps in reverse, so that neither order can be relied on.
  for (size_t turn = 0; turn < warps.size(); ++turn) warps[id[0] % 2 == 0 ? turn : warps.size() - 1 - turn].run();
}

Block& Block::ownerOf(uint32_t address) {
  const uint32_t mark = address >> kRankShift;
  if (mark > cluster.blocks.size()) fail("the cluster has no block %u", mark - 1);
  Block& owner = mark == 0 ? *this : cluster.blocks[mark - 1];
  if (!owner.isAlive()) fail("touches the shared memory of a block that has exited");
  return owner;
}

void Block::drain() {
  tensorMemory.checkAllIsFreed();
  for (Warp& warp : warps) {
    for (Thread& thread : warp.threads) {
      for (const BulkStore& store : thread.bulkStores.pending()) {
        if (!store.hasRead) {
          fail("the block exits while a bulk store may still read its shared memory\n  issued at %s",
               launch.program.syntax.quote(static_cast<int>(store.source.line)).c_str());
        }
        store.writeGlobal();
      }
    }
  }
  for (const auto& [address, barrier] : mbarriers_) {
    if (barrier.pendingBytes > 0 && !barrier.copies.empty()) fail("the block exits with a bulk load in flight");
  }
}

void Block::countInstruction() {
  if (++instructions_ > kInstructionLimit) fail("endless loop: one block has run %lu instructions", kInstructionLimit);
}

Mbarrier& Block::mbarrier(uint32_t address) {
  const auto found = mbarriers_.find(address);
  if (found == mbarriers_.end() || !found->second.valid) fail("no mbarrier is initialised at address %u", address);
  return found->second;
}

void Block::initialiseMbarrier(uint32_t address, uint32_t count) {
  if (count == 0 || count >= 1 << 20) fail("an mbarrier's count cannot be %u", count);
  const auto [found, isNew] = mbarriers_.try_emplace(address);
  Mbarrier& barrier = found->second;
  if (isNew) {
    if (kWarpAndWarpgroupAgents + mbarriers_.size() > kMaxAgents / launch.clusterSize)
      fail("more mbarriers than the simulator tracks");
    barrier.agent = firstAgent + kWarpAndWarpgroupAgents + mbarriers_.size() - 1;
  }
  if (barrier.pendingBytes > 0) fail("an mbarrier is initialised again while it expects a copy");
  ++barrier.gathering.seen[barrier.agent];
  barrier.valid = true;
  barrier.count = count;
  barrier.pendingArrivals = count;
  barrier.pendingBytes = 0;
  barrier.phase = 0;
}

}  // namespace sim
