#pragma once

#include "eval/eval.h"

namespace despina::eval {

/// Runs a `dot`. It sums in 64 bits, which hold every operand exactly, and rounds or wraps once at the end.
void multiply(const ir::Function& fn, const ir::Op& dot, Tiles& tiles);

}  // namespace despina::eval
