#pragma once

#include "gpu/amd/module.h"
#include "gpu/lower/role.h"

namespace despina::gpu::amd {

/// Adds a record to the launch's PrintBuffer for each line.
void lowerPrint(LlvmModule& module, Role& role, const ir::Op& op);

}  // namespace despina::gpu::amd
