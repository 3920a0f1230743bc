#pragma once

#include <string>

#include "gpu/gpu.h"

namespace despina::runtime {

/// Makes something that the current context's GPU can load: a cubin, or else the PTX itself.
///
/// The driver's linker, unlike cuModuleLoadData, assembles in parallel. But it makes relocatable code, in which
/// `setmaxnreg` is ignored. A kernel that needs that goes to `ptxas` if there is one, and else is left to the loader.
std::string assemble(const gpu::Program& program, int architecture);

/// Makes a cubin with the `ptxas` program, which needs no GPU.
std::string assembleAhead(const gpu::Program& program, int architecture);

}  // namespace despina::runtime
