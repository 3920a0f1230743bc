#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Moves loads out of a branch in a loop, with the branch's condition in their masks, so that they can be pipelined.
void speculateLoads(ir::Function& fn);

}  // namespace despina::gpu
