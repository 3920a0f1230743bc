#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Places the consumers' buffers and scratch memory, first fit by liveness. Using memory again that was given up just
/// before takes a barrier, so pieces keep clear of each other as far as that costs no occupancy.
void allocateSharedMemory(TileKernel& tile, const TargetInfo& target);

}  // namespace despina::gpu
