#pragma once

#include <array>
#include <deque>

#include "instruction.h"

namespace amdsim {

/// Where a memory instruction waits. The first counts in vmcnt and the others in lgkmcnt; the last is out of order.
enum class Queue : uint8_t { VectorMemory, Lds, ScalarMemory };

/// The memory instructions of a wave that no s_waitcnt has covered yet. The simulator performs each at once, and
/// this faults where hardware might not have.
class Scoreboard {
 public:
  void issue(Queue queue, const Instruction& instruction);
  /// Retires all that must be done once at most `outstanding` are left.
  void wait(Queue queue, size_t outstanding);
  size_t outstanding(Queue queue) const { return queues_[static_cast<int>(queue)].size(); }

  void check(const Instruction& instruction) const {
    for (const int index : instruction.touched) {
      if (loads_[index] != 0) reportEarlyUse(index);
    }
  }

 private:
  [[noreturn]] void reportEarlyUse(int index) const;

  std::array<std::deque<const Instruction*>, 3> queues_;
  std::array<u32, kScalarRegisters + 512> loads_{};  ///< for each register, how many in the queues write it
  std::array<const Instruction*, kScalarRegisters + 512> lastLoad_{};
  std::array<Queue, kScalarRegisters + 512> lastQueue_{};
};

}  // namespace amdsim
