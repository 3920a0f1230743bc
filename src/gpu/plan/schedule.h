#pragma once

#include <string>
#include <vector>

#include "gpu/plan/layouts.h"
#include "gpu/plan/prefetch.h"

namespace despina::gpu {

struct Step;
using Steps = std::vector<Step>;

/// One step of one role's program. This is the GPU's own IR: the kernel's operations, with asynchrony spelt out.
struct Step {
  enum class Kind : uint8_t {
    /// Computes `op`. A branch or a loop runs the steps of its `regions`.
    Run,
    /// Starts the `wgmma`s of the dot `op`, as one group.
    Issue,
    /// Waits until at most `pending` groups are unfinished. They finish in order.
    Await,
    /// Waits for the next slot of `buffer`'s ring to be empty, and starts to fill it.
    Fill,
    /// Waits for `buffer` to be full, or fills it from registers.
    Acquire,
    /// Hands `buffer` back.
    Release,
    /// The same for the iteration before this one of the loop `op`, or for its last, if there was one.
    ReleasePrevious,
    ReleaseLast,
    /// The `cp.async` pipeline of the loop `op`. Before the loop, starts the first iterations' copies.
    Prime,
    /// Waits for this iteration's copies.
    AwaitCopies,
    /// Starts a later iteration's, into the slots of the last one. They are free since `AwaitCopies`, unless a dot was
    /// still reading them then; `AwaitReaders` waits for all warps to have finished that.
    Refill,
    AwaitReaders,
    /// After the loop, frees its slots.
    Drain,
    /// Before the loop `op`, issues the first iteration's `loads`. In it, takes this iteration's, and later issues the
    /// next's. For a staged load, this is done to the loads that its address depends on.
    LoadFirst,
    TakeLoads,
    LoadNext,
    /// Asks the L2 cache for the next iteration's `loads`.
    PrefetchToCache,
    /// Ping-pong: two warpgroups take turns to issue their dots, so that one computes on its results while the other's
    /// run.
    TakeTurn,
    PassTurn,
  };

  Kind kind = Kind::Run;
  ir::OpId op = ir::kNoOp;
  int buffer = -1;
  int pending = 0;
  /// For `Issue`: the carried value whose registers the dot adds to in place, if any.
  ir::ValueId accumulator = ir::kNoValue;
  std::vector<ir::OpId> loads;
  std::vector<Steps> regions;
};

/// What each role does. The roles run side by side, and meet only at the rings' barriers.
struct Schedule {
  Steps consumer;
  Steps producer;
  bool usesPingPong = false;
};

/// Waits for each product and each buffer as late as possible, and hands buffers back as early as possible. A dot that
/// only accumulates round a loop stays in flight into the next iteration.
Schedule makeSchedule(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts,
                      const Prefetches& prefetches);

std::string describe(const AnalyzedKernel& kernel, const Plan& plan, const Schedule& schedule);

}  // namespace despina::gpu
