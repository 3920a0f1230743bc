#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Puts each `select` that masks a dot in a loop, as attention does, under a branch that skips it wherever scalars
/// show the whole tile to be live. That is every tile but those on an edge or a diagonal.
void skipIdleMasks(ir::Function& fn);

}  // namespace despina::gpu
