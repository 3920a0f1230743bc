#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// Throws an internal error, shown on the printed IR, unless each role is a well-formed function and the consumer keeps
/// the rules of asynchrony:
/// - nothing uses the registers of a `wgmma` that has not been waited for, but another that adds to them in place;
/// - no thread moves a buffer in tensor memory that a dot in flight touches;
/// - a buffer is held from before a dot reads it until that dot has finished, and is released once for each `acquire`;
/// - a barrier comes between the threads' writing a buffer and a dot's reading it;
/// - both sides of a branch leave the same dots in flight, and none is in flight at the end;
/// - no barrier falls within a ping-pong turn.
void verify(const TileKernel& tile);

}  // namespace despina::gpu
