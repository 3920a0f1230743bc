#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu::nvidia {

/// Tells `wgmma` or `tcgen05` where to find the part of an operand that starts at `index`, in a buffer at `base`.
Operand matrixDescriptor(Role& role, const DotPlan::Side& side, Operand base, uint32_t index);

/// Starts a dot's `wgmma`s as one group, and gives the registers that will hold the result.
Tile issueWgmma(Role& role, const Buffers& buffers, ir::OpId dot);

}  // namespace despina::gpu::nvidia
