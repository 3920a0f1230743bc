#pragma once

#include "gpu/strategy.h"
#include "ir/function.h"

namespace despina::gpu {

/// Rewrites dots in terms of those that the tensor cores have, with fp32 sums and tf32x3 as three tf32 products. A tile
/// that is joined to itself becomes a view, which takes no registers.
void legalize(ir::Function& fn);

/// Only `wgmma` takes fp8, so other dots get their operands as fp16.
void widenFp8Dots(ir::Function& fn, const Strategy& strategy);

}  // namespace despina::gpu
