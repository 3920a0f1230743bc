#pragma once

#include <set>

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// Software pipelining for the loads that do not go through shared memory.
struct Prefetches {
  /// Issued one iteration early, into registers of their own.
  std::set<ir::OpId> toRegisters;
  /// Those of the above that are on their way to a dot, on a chip with no `cp.async`. Each is issued just before that
  /// dot, when the last tile has left its registers for shared memory.
  std::set<ir::OpId> throughRegisters;
  /// Those for which the L2 cache is asked, `kCacheDistance` iterations early. They may be among the above.
  std::set<ir::OpId> toCache;
  /// Small, in no loop of their own, and behind a wait: issued at the top of their block instead.
  std::set<ir::OpId> hoisted;

  static constexpr int kCacheDistance = 2;
};

/// Gives the smallest loads of each loop registers first, out of the `spareRegisters` that a thread has.
Prefetches choosePrefetches(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int spareRegisters);

}  // namespace despina::gpu
