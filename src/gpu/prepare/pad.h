#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Rounds every size up to a power of two, which layouts need. The extra elements hold anything, so whatever could see
/// them is told not to: accesses, reductions, reverse scans, the depth of a `dot`, reshapes and debugging statements.
void padToPowersOfTwo(ir::Function& fn);

}  // namespace despina::gpu
