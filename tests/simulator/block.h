#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "program.h"
#include "shared_memory.h"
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
  std::vector<std::byte> parameters;

  uint32_t threadCount() const { return blockShape[0] * blockShape[1] * blockShape[2]; }
};

/// Runs the blocks one after another, in ascending order.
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

/// A thread block. One object runs all the blocks of a launch.
class Block {
 public:
  explicit Block(Launch& launch);

  void run(Dim3 blockId);

  /// Says that something has happened for which another warp might be waiting.
  void noteProgress() { idleRounds_ = 0; }
  void countInstruction();

  /// Faults unless one has been initialised there.
  Mbarrier& mbarrier(uint32_t address);
  void initialiseMbarrier(uint32_t address, uint32_t count);
  uint8_t warpgroupAgent(int warpgroup) const { return warps.size() + warpgroup; }

  Launch& launch;
  Dim3 id{};
  SharedMemory shared;
  std::deque<Warp> warps;
  std::map<uint32_t, NamedBarrier> barriers;
  std::array<uint32_t, 8> wgmmaWaits{};   ///< by warpgroup, how many its warps have begun
  std::vector<uint32_t> registerBudgets;  ///< by warp, for setmaxnreg

 private:
  void schedule();
  void drain();

  std::map<uint32_t, Mbarrier> mbarriers_;
  uint32_t idleRounds_ = 0;
  uint64_t instructions_ = 0;
};

}  // namespace sim
