#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/registers.h"
#include "gpu/plan/schedule.h"

namespace despina::gpu {

/// What a block may take of its multiprocessor.
struct Allowance {
  Registers registers;
  /// Shared memory for results on their way out through the copy engine.
  int storeBytes = 0;
};

/// Writes each role's steps as PTX for one thread, placing shared memory and barriers on the way.
Program lower(const Kernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
              const Allowance& allowance, const Options& options);

}  // namespace despina::gpu
