#pragma once

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// How many registers each thread has. A block starts with equal shares; a producer then gives most of its own away.
struct Registers {
  int atLaunch = 0;
  int producer = 0;
  int consumer = 0;
  /// Whether the assembler is held to `atLaunch`, or may choose.
  bool areLimited = false;

  /// The shares when `blocks` blocks are resident on one multiprocessor, and a consumer thread wants `needed`.
  /// No thread gets more than `limit`.
  static Registers share(const TargetInfo& target, const Plan& plan, int blocks, int needed, int limit);

  bool areHandedOver() const { return consumer > atLaunch; }
  /// The most columns of one `wgmma`. The assembler wants its operands to fit in what a thread starts with.
  int mostColumns() const;
};

/// A guess at how many registers a consumer thread needs if it is not to spill.
int estimateRegisters(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts);

}  // namespace despina::gpu
