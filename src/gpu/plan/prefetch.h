#pragma once

#include <set>

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// Software pipelining for the loads that do not go through shared memory.
struct Prefetches {
  /// Issued one iteration early, into registers of their own.
  std::set<ir::OpId> toRegisters;
  /// Too large for that, or the loop may write them: only the L2 cache is asked for them, one iteration early.
  std::set<ir::OpId> nextToCache;
  /// Small, in no loop of their own, and behind a wait: issued at the top of their block instead.
  std::set<ir::OpId> hoisted;
};

/// Gives the smallest loads of each loop registers first, up to `spareRegisters` a thread.
Prefetches choosePrefetches(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int spareRegisters);

}  // namespace despina::gpu
