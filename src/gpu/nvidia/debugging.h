#pragma once

#include "gpu/lower/role.h"
#include "gpu/nvidia/module.h"

namespace despina::gpu::nvidia {

/// By the driver's `vprintf` and `__assertfail`.
void lowerPrint(PtxModule& module, Role& role, const ir::Op& op);
void lowerAssert(PtxModule& module, Role& role, const ir::Op& op);

}  // namespace despina::gpu::nvidia
