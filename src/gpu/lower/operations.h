#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/lower/bulk.h"

namespace despina::gpu {

/// Writes the code of one operation that is not control flow, and binds its results.
void lowerOperation(Role& role, const Buffers& buffers, BulkStores* bulkStores, ir::OpId id);

}  // namespace despina::gpu
