#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Counts loops and divides scalars in 32 bits where ranges prove that the result is the same. A GPU takes two
/// registers for an int64 and calls a subroutine to divide one, and its assembler knows nothing of the launch's facts.
/// Also settles the comparisons that ranges decide, such as the sign of a loop's step.
void narrowScalars(ir::Function& fn);

/// Replaces each difference of scalars that is a constant, such as the length of `range(top, top + BLOCK)`.
void foldDifferences(ir::Function& fn);

}  // namespace despina::passes
