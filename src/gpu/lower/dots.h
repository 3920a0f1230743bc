#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu {

/// Tells `wgmma` or `tcgen05` where to find the part of an operand that starts at `index`, in a buffer at `base`.
Operand matrixDescriptor(Role& role, const DotPlan::Side& side, Operand base, uint32_t index);

/// Computes a dot by `mma.sync` or by plain multiply-adds, and issues the copies as it goes.
Tile lowerDot(Role& role, const Buffers& buffers, ir::OpId dot, const DeferredCopies& copies = {});

/// Whether the dot is by `mma.sync`, and runs for long enough to hide copies behind.
bool canHideCopies(const Role& role, ir::OpId dot);

/// Starts a dot's `wgmma`s as one group, and gives the registers that will hold the result.
Tile issueWgmma(Role& role, const Buffers& buffers, ir::OpId dot);

}  // namespace despina::gpu
