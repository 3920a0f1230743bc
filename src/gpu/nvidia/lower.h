#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/registers.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu::nvidia {

/// Writes each role's program as PTX for one thread. All that concerns more than one thread has been decided.
Program lower(const TileKernel& tile, const Registers& registers, const TargetInfo& target);

}  // namespace despina::gpu::nvidia
