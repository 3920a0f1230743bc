#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Inserts a `convert` wherever the consumers need a tile in a layout in which they do not hold it. It stands just
/// before the first use, or before the loop if the tile does not change in it. Index arithmetic is never converted: it
/// is rematerialised, and only the data that it draws on may be.
void insertConversions(TileKernel& tile);

}  // namespace despina::gpu
