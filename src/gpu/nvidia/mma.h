#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/nvidia/async_copies.h"

namespace despina::gpu::nvidia {

/// Computes a dot by `mma.sync`, and issues the copies as it goes.
Tile lowerMma(Role& role, const Buffers& buffers, ir::OpId dot, const DeferredCopies& copies = {});

/// Whether the dot is by `mma.sync`, and runs for long enough to hide copies behind.
bool canHideCopies(const Role& role, ir::OpId dot);

}  // namespace despina::gpu::nvidia
