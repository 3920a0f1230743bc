#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Peels the first iteration off each small innermost loop that branches on whether it is in the first, as a running
/// mean does. The branch, and the moves that join its two sides, then leave the loop.
void peelFirstIterations(ir::Function& fn);

}  // namespace despina::gpu
