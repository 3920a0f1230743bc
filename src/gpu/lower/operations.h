#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu {

/// Writes one operation that neither steers the program nor belongs to its schedule, and binds its results.
void lowerOperation(Role& role, const Buffers& buffers, ir::OpId id);

}  // namespace despina::gpu
