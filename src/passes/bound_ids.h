#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Gives each program id the limit that launches hold this variant to, `analysis::largestSafeGrid`. Indices such as
/// `id * BLOCK + i` are then known not to be negative, which makes `//`, `%` and masks on them cheaper.
void boundProgramIds(ir::Function& fn);

}  // namespace despina::passes
