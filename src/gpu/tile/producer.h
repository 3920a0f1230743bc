#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Warp specialisation. If the plan has a producer, gives it a program: the kernel's loops and branches around the
/// loads that it makes, the arithmetic of their addresses, and a `fill` for each. Where an address comes from memory,
/// the producer looks it up an iteration early.
void splitProducer(TileKernel& tile);

}  // namespace despina::gpu
