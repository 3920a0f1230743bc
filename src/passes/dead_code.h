#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Removes operations that nothing observable depends on, and likewise carried values and the results of branches.
void removeDeadCode(ir::Function& fn);

}  // namespace despina::passes
