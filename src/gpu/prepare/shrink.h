#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Where a `for` loop carries a tile that stays the same along an axis, as the counts of a running mean do, makes it
/// carry one slice. A thread then computes each distinct element once, which the assembler cannot see round a loop.
void shrinkCarriedTiles(ir::Function& fn);

}  // namespace despina::gpu
