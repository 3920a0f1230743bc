#pragma once

#include "gpu/lower/threads.h"

namespace despina::gpu {

/// The same tile in another layout, by the cheapest of renaming registers, selecting among them, shuffles, and a trip
/// through shared memory.
Tile convert(Threads& threads, const Tile& tile, DType dtype, const Layout& target);

}  // namespace despina::gpu
