#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Rewrites dots in terms of those that the tensor cores have: fp32 sums, no fp8 without `wgmma`, and tf32x3 as three
/// tf32 products.
void legalizeDots(ir::Function& fn, int architecture);

}  // namespace despina::gpu
