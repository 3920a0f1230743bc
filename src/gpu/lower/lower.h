#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/registers.h"
#include "gpu/plan/schedule.h"

namespace despina::gpu {

/// What a block may take of its multiprocessor.
struct Allowance {
  Registers registers;
  /// Whether the assembler is held to `registers.atLaunch`, or may choose.
  bool limitsRegisters = false;
  /// Shared memory for results on their way out through the copy engine.
  int storeBytes = 0;
};

/// Writes each role's steps as PTX for one thread, placing shared memory and barriers on the way.
Program lower(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
              const Allowance& allowance, const TargetInfo& target);

}  // namespace despina::gpu
