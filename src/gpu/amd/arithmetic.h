#pragma once

#include "gpu/amd/llvm_text.h"

// Our arithmetic in LLVM's terms. Ours is defined for all inputs, so none of LLVM's undefined cases may be reached.

namespace despina::gpu::amd {

Value printArithmetic(LlvmText& out, const inst::Arithmetic& op, const Operands& inputs);
Value printComparison(LlvmText& out, const inst::Compare& op, const Operands& inputs);
/// To one of AMD's 8-bit floats it takes two inputs as well, and gives their bytes in one word.
Value printConversion(LlvmText& out, const inst::Convert& op, const Operands& inputs);

/// What AMD's instructions call an 8-bit float: "fp8" or "bf8".
std::string_view float8Name(DType type);

}  // namespace despina::gpu::amd
