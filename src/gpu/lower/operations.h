#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/lower/tma.h"

namespace despina::gpu {

/// Writes the code of one operation that is not control flow, and binds its results.
void lowerOperation(Role& role, const Buffers& buffers, TmaStores* tmaStores, ir::OpId id);

}  // namespace despina::gpu
