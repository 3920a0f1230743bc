#pragma once

#include "gpu/thread/module.h"
#include "ir/function.h"

namespace despina::gpu {

/// Applies an element-wise operation to one thread's elements; `inputs` has a list of equal length for each operand.
Operands applyElementwise(Module& module, const ir::Function& fn, const ir::Op& op,
                          const std::vector<Operands>& inputs);

/// Applies an operation of the arithmetic family to single elements.
Operand applyArithmetic(Module& module, ir::OpKind kind, DType type, const Operands& inputs);

/// Runs the region of a reduction or a scan on one element of each tile from the left, and one from the right.
Operands applyCombiner(Module& module, const ir::Function& fn, ir::BlockId region, const Operands& left,
                       const Operands& right);

}  // namespace despina::gpu
