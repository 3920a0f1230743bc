#pragma once

#include <string>

#include "gpu/gpu.h"

/// What `ptxas` is for NVIDIA: from a program's LLVM IR to machine code for gfx942. It needs no GPU and nothing of
/// ROCm, and any number of threads may use it at once. Each function throws the Error "assembler-failed".
namespace despina::amdgpu {

/// The binary is a code object of version 5. Its registers are VGPRs and AGPRs together, as a wave is given them.
gpu::Assembly assemble(const gpu::Program& program);

/// The same code as text. This compiles again.
std::string assemblyText(const gpu::Program& program);

}  // namespace despina::amdgpu
