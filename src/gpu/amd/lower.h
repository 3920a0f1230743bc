#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/registers.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu::amd {

/// Writes the kernel, which has only consumers, as LLVM IR for one thread.
Program lower(const TileKernel& tile, const Registers& registers, const TargetInfo& target);

}  // namespace despina::gpu::amd
