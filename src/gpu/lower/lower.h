#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/schedule.h"

namespace despina::gpu {

/// Writes each role's steps as PTX for one thread, placing shared memory and barriers on the way.
Program lower(const Kernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
              const Options& options);

}  // namespace despina::gpu
