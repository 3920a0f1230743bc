#pragma once

#include <vector>

#include "gpu/ptx/code.h"
#include "ir/function.h"

namespace despina::gpu {

/// Applies an `inline_asm` to `count` elements of each operand, a pack at a time, and gives as many of each result.
std::vector<Operands> applyInlineAsm(Code& code, const ir::Function& fn, const ir::Op& op,
                                     const std::vector<Operands>& operands, int count);

}  // namespace despina::gpu
