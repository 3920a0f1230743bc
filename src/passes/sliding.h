#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Where a loop moves a whole tile of indices or pointers by one amount that changes as it goes, as in block-sparse
/// attention, makes it carry just the distance so far. The tile thereby shows its structure again.
void carryDistances(ir::Function& fn);

}  // namespace despina::passes
