#pragma once

#include "gpu/plan/prefetch.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Software pipelining for the consumers. Waits for each dot and each buffer as late as possible, hands buffers back as
/// early as possible, and starts the copies and loads of later iterations. A dot that only accumulates round a loop
/// stays in flight into the next iteration.
void pipelineConsumer(TileKernel& tile, const Prefetches& prefetches);

}  // namespace despina::gpu
