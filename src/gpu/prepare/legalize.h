#pragma once

#include "gpu/strategy.h"
#include "ir/function.h"

namespace despina::gpu {

/// Gives dots fp32 sums, as the tensor cores have. A tile that is joined to itself becomes a view, which takes no
/// registers.
void legalize(ir::Function& fn);

/// `wgmma` reads shared memory itself, so tf32x3 becomes three dots of split operands. For `mma.sync` the threads split
/// each fragment as they read it.
void expandTf32x3Dots(ir::Function& fn, const Strategy& strategy);

/// Where the tensor cores do not take a dot's fp8 operands, it gets them as fp16.
void widenFp8Dots(ir::Function& fn, const Strategy& strategy);

}  // namespace despina::gpu
