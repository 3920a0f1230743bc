#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "program.h"
#include "shared_memory.h"
#include "tensor_memory.h"
#include "warp.h"

namespace sim {

/// Few, so that a persistent kernel goes round its loop even on a small problem.
inline constexpr int kMultiprocessors = 3;

using Dim3 = std::array<uint32_t, 3>;

struct Launch {
  const Program& program;
  const Function& kernel;
  Dim3 grid;
  Dim3 blockShape;
  uint32_t dynamicSharedBytes;
  uint32_t clusterSize = 1;
  std::vector<std::byte> parameters;

  uint32_t threadCount() const { return blockShape[0] * blockShape[1] * blockShape[2]; }
};

/// Runs the clusters one after another, in ascending order.
void run(Launch& launch);

/// One of the sixteen barriers of `bar.sync`.
struct NamedBarrier {
  uint32_t arrivedWarps = 0;  ///< a bit for each
  uint32_t waitingWarps = 0;
  uint32_t expectedThreads = 0;
  History gathering;
};

struct Mbarrier {
  bool valid = false;
  uint8_t agent = 0;
  uint32_t count = 0;
  int64_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  uint64_t phase = 0;
  History gathering;
  History completed;
  std::deque<std::function<void()>> copies;  ///< each is finished only when somebody waits for it

  /// Attributes an asynchronous write to the current phase.
  Access access(uint32_t line) const { return {gathering.seen[agent], line, agent}; }
  void update(int64_t arrivals, int64_t bytes);
};

class Block;

/// Blocks that run side by side: one, or two. One object runs all the clusters of a launch.
struct Cluster {
  std::deque<Block> blocks;
  /// What the warps knew when they arrived at `barrier.cluster`.
  History gathering;
  uint32_t idleRounds = 0;

  void run(Dim3 firstBlock);
};

class Block {
 public:
  Block(Launch& launch, Cluster& cluster, uint32_t rank);

  void start(Dim3 blockId);
  bool isAlive() const;
  /// Runs each warp until it waits.
  void takeTurn();
  void drain();

  /// Says that something has happened for which another warp might be waiting.
  void noteProgress() { cluster.idleRounds = 0; }
  /// The block that a `shared::cluster` address lies in. `mapa` puts one more than its rank above the offset.
  Block& ownerOf(uint32_t address);
  static constexpr int kRankShift = 24;
  void countInstruction();

  /// Faults unless one has been initialised there.
  Mbarrier& mbarrier(uint32_t address);
  void initialiseMbarrier(uint32_t address, uint32_t count);
  uint8_t warpgroupAgent(int warpgroup) const { return firstAgent + warps.size() + warpgroup; }

  Launch& launch;
  Cluster& cluster;
  const uint32_t rank;
  const int firstAgent = rank * kAgentsOfPairedBlock;
  Dim3 id{};
  SharedMemory shared;
  TensorMemory tensorMemory{launch.program.syntax};
  std::deque<Warp> warps;
  std::map<uint32_t, NamedBarrier> barriers;
  std::array<uint32_t, 8> wgmmaWaits{};   ///< by warpgroup, how many its warps have begun
  std::vector<uint32_t> registerBudgets;  ///< by warp, for setmaxnreg

 private:
  std::map<uint32_t, Mbarrier> mbarriers_;
  uint64_t instructions_ = 0;
};

}  // namespace sim
