#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "code_object.h"
#include "lds.h"
#include "scoreboard.h"

namespace amdsim {

inline constexpr int kLanes = 64;
inline constexpr u64 kAllLanes = ~u64{0};

using Lanes = std::array<u32, kLanes>;

inline bool hasLane(u64 mask, int lane) { return (mask >> lane & 1) != 0; }

template <typename Body>
void forEachLane(u64 mask, Body body) {
  for (; mask != 0; mask &= mask - 1) body(std::countr_zero(mask));
}

class Wave {
 public:
  enum class State : uint8_t { Running, AtBarrier, Ended };

  Wave(Kernel& kernel, Lds& lds, int index);

  /// Back to the kernel's entry, with garbage in every register.
  void reset();
  /// Runs to a barrier or the end, or for a while: another wave may hold what this one spins on.
  void run();

  u64 pair(int first) const { return scalars[first] | u64{scalars[first + 1]} << 32; }
  void setPair(int first, u64 value) {
    scalars[first] = value;
    scalars[first + 1] = value >> 32;
  }
  u64 exec() const { return pair(kExec); }

  /// Of an operand that is the same in all lanes.
  u64 read(const Operand& operand, Format format) const {
    if (operand.kind == Operand::Kind::Scc) return scc;
    if (operand.kind != Operand::Kind::Scalar) return operand.constantBits(format);
    return operand.count == 1 ? scalars[operand.first] : pair(operand.first);
  }
  void write(const Operand& operand, u64 value) {
    scalars[operand.first] = value;
    if (operand.count == 2) scalars[operand.first + 1] = value >> 32;
  }
  void writeLanes(int vector, const Lanes& values, u64 mask) {
    if (mask == kAllLanes) {
      vectors[vector] = values;
    } else {
      forEachLane(mask, [&](int lane) { vectors[vector][lane] = values[lane]; });
    }
  }

  /// Enters the current instruction in a queue.
  void issue(Queue queue);

  Kernel& kernel;
  Lds& lds;
  const int index;

  State state = State::Running;
  u64 pc = 0;  ///< while an instruction runs, of the next one
  Instruction* current = nullptr;
  std::array<u32, kScalarRegisters> scalars{};
  std::vector<Lanes> vectors;
  bool scc = false;
  u32 mode = 0;         ///< the MODE register
  size_t scratchBytes;  ///< for each lane
  std::vector<std::byte> scratch;
  Scoreboard scoreboard;
  u64 globalChanges = 0;  ///< how often it has changed global memory
};

/// The fields of the MODE register.
namespace mode_bits {
inline constexpr int kRounding32 = 0, kRounding16And64 = 2, kDenormals32 = 4, kDenormals16And64 = 6, kDx10Clamp = 8,
                     kIeee = 9, kHalfOverflow = 23, kIndexing = 27;
}

}  // namespace amdsim
