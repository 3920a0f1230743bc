#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Replaces each integer or pointer that a `for` loop advances by a fixed step with `initial + k * step`. A pointer
/// tile carried round a loop thereby shows its structure again, and any iteration's address can be had without running
/// the ones before it. Hoists invariants as it goes, since that is how steps are found to be fixed.
void expandInductions(ir::Function& fn);

}  // namespace despina::passes
