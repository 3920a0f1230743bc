#pragma once

#include <vector>

#include "gpu/thread/code.h"
#include "ir/function.h"

namespace despina::gpu::nvidia {

/// Applies an `inline_asm` to `count` elements of each operand, a pack at a time, and gives as many of each result.
std::vector<Operands> applyInlinePtx(Code& code, const ir::Function& fn, const ir::Op& op,
                                     const std::vector<Operands>& operands, int count);

}  // namespace despina::gpu::nvidia
