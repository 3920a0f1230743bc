#pragma once

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Chooses the loads that go through shared memory ahead of their use, who fetches them, and into which rings. Those
/// are the tiles that a `dot` consumes or that are loaded beside one in a loop, where nothing can change them
/// meanwhile.
void stageLoads(const AnalyzedKernel& kernel, Plan& plan);

}  // namespace despina::gpu
