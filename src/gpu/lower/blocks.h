#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu {

/// Writes one role's program: its control flow and its pipelines here, and the rest through `lowerOperation`.
void lowerBlocks(Role& role, Buffers& buffers);

}  // namespace despina::gpu
