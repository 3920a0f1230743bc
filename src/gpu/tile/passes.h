#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/prefetch.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Takes a fresh tile kernel through all passes, after which it says how much shared memory it needs and can be
/// lowered.
void runTilePasses(TileKernel& tile, const Prefetches& prefetches, const TargetInfo& target,
                   const Observer& observe = {});

}  // namespace despina::gpu
