#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Gives the buffers in tensor memory their columns: largest first, and first fit by liveness. Each starts at a
/// multiple of its size. The result may be more than a multiprocessor has.
///
/// The hardware places blocks with no regard to tensor memory, and one that finds too little waits, holding its
/// registers. So the block also asks for enough shared memory to keep such blocks out, and the driver's occupancy is
/// then the true one. Shared memory must have been allocated.
void allocateTensorMemory(TileKernel& tile, const TargetInfo& target);

}  // namespace despina::gpu
