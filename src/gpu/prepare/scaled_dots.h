#pragma once

#include "gpu/strategy.h"
#include "ir/function.h"

namespace despina::gpu {

/// Where the tensor cores will not apply a dot's block scales, the threads do: they expand its operands to bfloat16.
void expandScaledDots(ir::Function& fn, const Strategy& strategy);

}  // namespace despina::gpu
