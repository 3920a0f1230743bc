#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/lower/bulk.h"

namespace despina::gpu {

/// Writes one role's program. The producer has no `bulkStores`.
void lowerSteps(Role& role, Buffers& buffers, BulkStores* bulkStores, const Steps& steps);

}  // namespace despina::gpu
