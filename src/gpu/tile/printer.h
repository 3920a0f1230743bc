#pragma once

#include <string>

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// The buffers, and each role in the IR's text form. Layouts, units and places in shared memory are in comments. A
/// layout names its bits by axis and weight: `j1` is bit 1 of the second coordinate, and `-` means that threads hold
/// copies.
std::string print(const TileKernel& tile);

}  // namespace despina::gpu
