#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Ping-pong scheduling, for two consumer warpgroups. In a loop that issues several dots together and then computes on
/// their results, the two take turns to issue, so that one computes while the other's dots run. Barriers must have been
/// placed, since none may fall within a turn.
void addPingPong(TileKernel& tile);

}  // namespace despina::gpu
