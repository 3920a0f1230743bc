#pragma once

#include "gpu/gpu.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// All that was decided about a kernel, for whoever explains it.
struct Decisions {
  const TileKernel& tile;
  const Program& program;
};

}  // namespace despina::gpu
