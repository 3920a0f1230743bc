#pragma once

#include <set>

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// Software pipelining for the loads that do not go through shared memory.
struct Prefetches {
  /// Issued one iteration early, into registers of their own.
  std::set<ir::OpId> toRegisters;
  /// Those for which the L2 cache is asked, `kCacheDistance` iterations early. They may be among the above.
  std::set<ir::OpId> toCache;
  /// Small, in no loop of their own, and behind a wait: issued at the top of their block instead.
  std::set<ir::OpId> hoisted;

  static constexpr int kCacheDistance = 2;
};

/// Gives the smallest loads of each loop registers first, up to `spareRegisters` a thread.
Prefetches choosePrefetches(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int spareRegisters);

}  // namespace despina::gpu
