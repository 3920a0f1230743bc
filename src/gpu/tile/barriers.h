#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Puts a `barrier` wherever one warp could else overtake another to its harm: before it writes shared or tensor memory
/// that another may still be reading, and between accesses of global memory that must keep their program order. Both
/// must have been allocated.
void placeBarriers(TileKernel& tile);

}  // namespace despina::gpu
