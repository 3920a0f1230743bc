#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Removes an `if` that only chooses how to load, as when just the last step of a loop is masked. Each pair of loads
/// becomes one whose bounds are chosen, so that a back end can run it ahead. Expects accesses in box form.
void mergeBranchedLoads(ir::Function& fn);

}  // namespace despina::passes
