#pragma once

#include "cpu/machine/target.h"
#include "ir/function.h"

namespace despina::cpu {

/// Merges the steps of a loop that does nothing but load boxes and accumulate their products. A GPU's kernel takes 32
/// or 64 of K at a time, after which a micro-kernel would have to put its sums back in memory; this makes it take
/// several such steps at once. The last step may then be partly masked off, and `dot` skips that part.
void deepenProducts(ir::Function& fn, const Target& target);

}  // namespace despina::cpu
