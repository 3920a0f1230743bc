#pragma once

#include <string>
#include <vector>

#include "gpu/thread/instruction.h"

namespace despina::gpu::amd {

struct PrintedBody {
  /// The function's basic blocks. Its parameters are `%arg0` and so on.
  std::string blocks;
  /// What must stand in the module beside it: declarations and metadata.
  std::string declarations;
};

/// Writes a kernel's instructions as LLVM IR for AMDGPU, which then allocates registers, counts waits and avoids
/// hazards. `parameters` are the kernel's.
PrintedBody printLlvm(const std::vector<Instruction>& instructions, size_t registerCount,
                      const std::vector<DType>& parameters);

}  // namespace despina::gpu::amd
