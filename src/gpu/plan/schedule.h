#pragma once

#include <string>
#include <vector>

#include "gpu/plan/layouts.h"

namespace despina::gpu {

struct Step;
using Steps = std::vector<Step>;

/// One step of one role's program. This is the GPU's own IR: the kernel's operations, with asynchrony spelt out.
struct Step {
  enum class Kind : uint8_t {
    /// Computes `op`. A branch or a loop runs the steps of its `regions`.
    Run,
    /// Starts the `wgmma`s of the dot `op`, as one group. It adds to the registers of carried value `count`, unless -1.
    Issue,
    /// Waits until at most `count` groups are unfinished. They finish in order.
    Await,
    /// Waits for the next slot of `buffer`'s ring to be empty, and starts to fill it.
    Fill,
    /// Waits for `buffer` to be full, or stashes it.
    Acquire,
    /// Hands `buffer` back.
    Release,
    /// The same for the iteration before this one of the loop `op`, or for its last, if there was one.
    ReleasePrevious,
    ReleaseLast,
    /// Before the loop `op`, at the top of its body, and after it: keeps its prefetched buffers supplied.
    Prime,
    Refill,
    Drain,
    /// Two warpgroups take turns to issue their products, so that one computes on its results while the other's run.
    TakeTurn,
    PassTurn,
  };

  Kind kind = Kind::Run;
  ir::OpId op = ir::kNoOp;
  int buffer = -1;
  int count = -1;
  std::vector<Steps> regions;
};

/// What each role does. The roles run side by side, and meet only at the rings' barriers.
struct Schedule {
  Steps consumer;
  Steps producer;
  bool takesTurns = false;
};

/// Waits for each product and each buffer as late as possible, and hands buffers back as early as possible. A dot that
/// only accumulates round a loop stays in flight into the next iteration.
Schedule makeSchedule(const Kernel& kernel, const Plan& plan, const Layouts& layouts);

std::string describe(const Kernel& kernel, const Plan& plan, const Schedule& schedule);

}  // namespace despina::gpu
