#pragma once

#include <string>

#include "gpu/gpu.h"

namespace despina::runtime {

/// Makes a cubin for the current context's GPU, with the driver. Unlike cuModuleLoadData, this runs in parallel.
std::string assemble(const gpu::Program& program);

/// Makes a cubin with the `ptxas` program, which needs no GPU.
std::string assembleAhead(const gpu::Program& program, int architecture);

}  // namespace despina::runtime
