#pragma once

#include "cpu/machine/code.h"
#include "ir/function.h"

namespace despina::cpu {

/// An element-wise operation other than `math`. The result is a scalar if all the operands are.
Reg compute(Code& code, const ir::Function& fn, const ir::Op& op, const Regs& operands);

/// An `Arithmetic` operation.
Reg arithmetic(Code& code, ir::OpKind kind, DType type, Regs operands, ir::ArithmeticAttributes attributes = {},
               bool mayContract = false);

/// The few `math` functions that are an instruction or two.
bool isInlined(const ir::Function& fn, const ir::Op& op);
std::optional<Reg> inlineMath(Code& code, const ir::Function& fn, const ir::Op& op, const Regs& operands);

}  // namespace despina::cpu
