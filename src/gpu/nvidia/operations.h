#pragma once

#include "gpu/lower/role.h"
#include "gpu/nvidia/module.h"

namespace despina::gpu::nvidia {

/// Writes one role's program, with the operations that are NVIDIA's own.
void lowerRole(PtxModule& module, Role& role);

}  // namespace despina::gpu::nvidia
