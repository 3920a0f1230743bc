#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Turns `acc + dot(a, b)` into `dot(a, b, acc)`, so that a back end can keep the sum where the product is made.
void fuseAccumulators(ir::Function& fn);

}  // namespace despina::passes
