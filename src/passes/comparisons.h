#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Shortens logic on the comparisons of two floats to one or two comparisons, where that says the same. Code that takes
/// care over NaN and ties, as an argmax does, spells `a >= b or a != a` with five. NVIDIA's assembler leaves them all.
void mergeComparisons(ir::Function& fn);

}  // namespace despina::passes
