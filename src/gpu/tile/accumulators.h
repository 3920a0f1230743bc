#pragma once

#include "gpu/tile/tile_kernel.h"

// `wgmma` adds to its registers in place, and nothing else may touch them until it has been waited for. These say when
// a loop's own registers can serve, so that no copy is made.

namespace despina::gpu {

/// The argument of the dot's loop in whose registers the dot can leave its result for the next iteration; or kNoValue.
ir::ValueId carriedAccumulator(const TileKernel& tile, ir::OpId dot);

/// The argument that the dot adds to and that nothing else needs, so that its registers can be reused; or kNoValue.
ir::ValueId spentAccumulator(const TileKernel& tile, ir::OpId dot);

/// Whether the dot may still be running when its loop's next iteration starts.
bool canStayInFlight(const TileKernel& tile, ir::OpId dot);

/// Whether a dot in flight, of this iteration or the previous, keeps the threads from a buffer in tensor memory.
bool occupies(const Plan& plan, ir::OpId dot, bool isPrevious, int tensorBuffer);

}  // namespace despina::gpu
