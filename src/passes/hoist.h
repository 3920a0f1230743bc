#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Moves what does not change out of loops. Only pure operations move, and none of those can trap, so it is harmless
/// if the loop then runs no times.
void hoistInvariants(ir::Function& fn);

}  // namespace despina::passes
