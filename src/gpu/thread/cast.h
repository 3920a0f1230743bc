#pragma once

#include "gpu/thread/module.h"

namespace despina::gpu {

Operand constant(Code& code, DType type, uint64_t bits);
Operand floatConstant(Code& code, DType type, double value);

/// Cuts a result that was computed in 32 bits back to a narrow integer type's range.
Operand wrap(Code& code, DType type, Operand value);

Operand bitcast(Code& code, DType from, DType to, Operand value);

/// The IR's `cast`. Neighbours are converted two at a time where there is an instruction for that.
Operands cast(Module& module, DType from, DType to, const Operands& values,
              ir::Rounding rounding = ir::Rounding::NearestEven);

}  // namespace despina::gpu
