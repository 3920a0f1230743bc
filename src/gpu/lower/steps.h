#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/lower/tma.h"

namespace despina::gpu {

/// Writes one role's program. The producer has no `tmaStores`.
void lowerSteps(Role& role, Buffers& buffers, TmaStores* tmaStores, const Steps& steps);

}  // namespace despina::gpu
