#pragma once

#include <optional>
#include <string>

#include "gpu/gpu.h"

namespace despina::runtime {

/// Makes something that a GPU can load: a cubin if `ptxas` can make one, or else the PTX itself, which the driver's
/// loader assembles just as well, but only one kernel at a time.
///
/// The driver's linker works in parallel, but makes relocatable code. That ignores `setmaxnreg`, and took 167 registers
/// for a layer norm that needs 95.
std::string assemble(const gpu::Program& program, int architecture);

/// Makes a cubin with the `ptxas` program, which needs no GPU.
std::string assembleAhead(const gpu::Program& program, int architecture);

struct RegisterUse {
  int registers = 0;
  int spilledBytes = 0;
};

/// For each thread, as `ptxas` reports it. Nothing if there is no `ptxas`.
std::optional<RegisterUse> countRegisters(const gpu::Program& program, int architecture);

}  // namespace despina::runtime
