#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// All that was decided about a kernel, for whoever explains it. Operations are those of `kernel.fn`.
struct Decisions {
  const AnalyzedKernel& kernel;
  const Plan& plan;
  const Layouts& layouts;
  const Program& program;
};

}  // namespace despina::gpu
