#pragma once

#include "gpu/lower/role.h"

namespace despina::gpu {

/// Lowers an `atomic`, a `compare_swap`, or a volatile load of a scalar. Of the threads that hold an element only one
/// touches memory, and it tells the others, so that all agree on what was there.
void lowerAtomic(Role& role, ir::OpId id, const Layout& layout);

}  // namespace despina::gpu
