#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "syntax.h"

namespace sim {

/// Agents are what accesses are attributed to: warps first, then warpgroups (for dots), then mbarriers (for copies).
/// The two blocks of a cluster have half of them each.
inline constexpr int kMaxAgents = 256;
inline constexpr int kAgentsOfPairedBlock = kMaxAgents / 2;

/// What is known to have happened: for each agent, the last of its epochs that came before now.
struct History {
  std::array<uint32_t, kMaxAgents> seen{};
  std::array<uint32_t, kMaxAgents> fenced{};  ///< the part that a proxy fence has since followed

  void merge(const History& other);
};

/// Stands for an access by a whole warp, or by several of its lanes.
inline constexpr uint8_t kManyLanes = 32;

/// Who touched a byte, and when.
struct Access {
  uint32_t epoch = 0;  ///< 0: nobody
  uint32_t line = 0;
  uint8_t agent = 0;
  uint8_t lane = kManyLanes;
  bool atomic = false;
  bool needsProxyFence = false;
};

/// A block's shared memory, with a happens-before race detector.
///
/// Each byte remembers its last write, and each agent's last read. Two accesses are ordered when the later one's
/// history has seen the earlier one's epoch. A warp starts a new epoch at every instruction that synchronises it, and
/// within one epoch only the accesses of a single lane are ordered.
class SharedMemory {
 public:
  SharedMemory(const Syntax& syntax, uint32_t end, int readingAgents);

  /// Fills the memory with NaNs, as a new block may find anything there.
  void poison();

  /// Checks the bounds only.
  std::byte* bytes(uint64_t address, uint32_t size);

  const std::byte* read(uint64_t address, uint32_t size, const Access& who, const History& history);
  void write(uint64_t address, const void* data, uint32_t size, const Access& who, const History& history);

  // Between an asynchronous access's start and its finish, any conflicting access is a race.
  void startRead(uint32_t address, uint32_t size, const Access& who, const History& history);
  void finishRead(uint32_t address, uint32_t size, const Access& who);
  void startWrite(uint32_t address, const void* data, uint32_t size, const Access& who, const History& history);
  /// For a write by the copy engine, which a barrier alone does not order after the threads' reads.
  void checkReadsAreFenced(uint32_t address, uint32_t size, const History& history) const;
  void finishWrite(uint32_t address, uint32_t size, const Access& who);

 private:
  struct Shadow {
    Access writer;
    uint32_t asyncReadLine = 0;
    uint16_t asyncReads = 0;
    uint16_t asyncWrites = 0;
    uint64_t readers = 0;  ///< the agents that have read since the last write
  };

  void checkRead(uint32_t address, const Access& who, const History& history) const;
  void checkWrite(uint32_t address, const Access& who, const History& history) const;
  void noteRead(uint32_t address, const Access& who);
  [[noreturn]] void race(uint32_t address, const char* problem, uint32_t otherLine) const;

  const Syntax& syntax_;
  std::vector<std::byte> data_;
  std::vector<Shadow> shadows_;
  std::vector<std::vector<Access>> reads_;  ///< by agent and address
};

}  // namespace sim
