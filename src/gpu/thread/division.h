#pragma once

#include "gpu/thread/code.h"

namespace despina::gpu {

struct Division {
  Operand quotient;
  Operand remainder;
};

/// Divides integers of 32 or 64 bits. Left to itself the assembler takes twenty instructions for the former and calls
/// a routine for the latter, even to divide by two.
Division divide(Code& code, Operand dividend, Operand divisor, bool isSigned);

}  // namespace despina::gpu
