#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <deque>
#include <utility>
#include <vector>

#include "decoder.h"
#include "shared_memory.h"

namespace sim {

class Block;

using Register = std::array<uint64_t, 32>;

/// Iterates over the lanes of a mask: `for (int lane : Lanes{mask})`.
struct Lanes {
  Mask rest;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes&) const = default;
};

/// An address whose state space is known.
struct Location {
  Space space;
  uint64_t address;
};

/// Where a state space lies among generic addresses.
constexpr uint64_t windowOf(Space space) {
  return space <= Space::Global ? 0 : (0xf0ULL + static_cast<uint64_t>(space)) << 56;
}

Location locateGeneric(uint64_t address);

/// Asynchronous operations in the order of issue, committed in groups and finished from the oldest on.
template <typename Operation>
class AsyncQueue {
 public:
  void issue(Operation operation) { pending_.push_back(std::move(operation)); }
  void commit() { groupEnds_.push_back(issued()); }
  size_t issued() const { return finished_ + pending_.size(); }
  size_t finished() const { return finished_; }
  std::deque<Operation>& pending() { return pending_; }

  /// How many operations there are in all but the newest `groups` groups.
  size_t issuedBefore(size_t groups) const {
    return groups < groupEnds_.size() ? groupEnds_[groupEnds_.size() - groups - 1] : 0;
  }

  template <typename Finish>
  void finishUpTo(size_t count, Finish finish) {
    for (; finished_ < count; ++finished_) {
      finish(pending_.front());
      pending_.pop_front();
    }
  }

 private:
  std::deque<Operation> pending_;
  std::vector<size_t> groupEnds_;
  size_t finished_ = 0;
};

struct SharedSpan {
  uint32_t address;
  uint32_t size;
  uint32_t line;
};

/// A bulk store reads shared memory first and writes global memory later, and each can be waited for.
struct BulkStore {
  SharedSpan source;
  std::function<void()> writeGlobal;
  bool hasRead = false;
};

struct Thread {
  AsyncQueue<SharedSpan> copies;
  AsyncQueue<BulkStore> bulkStores;
  std::vector<std::byte> local;
  bool carry = false;
};

/// The last wgmma to use a register, counting from 1.
struct WgmmaUse {
  uint32_t number = 0;
  bool accumulates = false;
};

enum class BarrierState : uint8_t { None, Waiting, Released };

/// 32 threads. Lanes that branch apart run as separate paths, lowest address first, and merge where they meet.
class Warp {
 public:
  Warp(Block& block, int index, Mask lanes);

  /// Prepares to run the block's kernel from its start.
  void reset();
  /// Runs until every path has exited or waits.
  void run();
  Mask liveLanes() const { return live_; }
  std::string describeWait() const;

  uint64_t* operator[](Slot slot) { return registers_[slot].data(); }
  uint32_t line() const { return line_; }
  uint32_t nextInstruction() const { return paths_[current_].next; }

  void jump(Mask lanes, uint32_t target);
  void exit(Mask lanes);
  /// Lets the others run, then tries this instruction again.
  void stall();
  void stallUntilReleased();
  /// Lets the others run, then goes on.
  void yield();
  /// True once all living `members` are at this instruction. Otherwise the path stalls.
  bool converge(Mask active, Mask members = kAllLanes);

  Location locate(const Address& address, int lane);
  /// Shared addresses only; faults unless aligned.
  uint32_t sharedAddress(const Address& address, int lane, uint32_t alignment);
  const std::byte* read(Location location, uint32_t size, int lane, bool atomic = false);
  void write(Location location, const void* data, uint32_t size, int lane, bool atomic = false);

  Access access(int lane = kManyLanes) const;
  void startEpoch() { ++history.seen[agent_]; }

  Block& block;
  const int index;
  History history;
  std::array<Thread, 32> threads;
  AsyncQueue<std::vector<SharedSpan>> wgmmas;
  std::vector<WgmmaUse> wgmmaUses;  ///< by slot
  BarrierState barrierState = BarrierState::None;
  uint32_t clusterArrivals = 0;

 private:
  struct Path {
    uint32_t next;
    Mask lanes;
    bool parked = false;
  };

  bool choosePath();
  void step();
  void checkWgmmaRegisters(const Instruction& instruction);
  std::byte* unsharedBytes(Location location, uint32_t size, int lane);

  std::vector<Register> registers_;
  std::vector<Path> paths_;
  size_t current_ = 0;
  const uint8_t agent_;
  const Mask lanes_;
  Mask live_ = 0;
  uint32_t line_ = 0;
};

/// An action that sets `target` in each lane to a function of that lane's `sources`.
template <typename Compute, typename... Slots>
Action lanewise(Compute compute, Slot target, Slots... sources) {
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) warp[target][lane] = compute(warp[sources][lane]...);
  };
}

void checkAlignment(uint64_t address, uint32_t alignment);

}  // namespace sim
