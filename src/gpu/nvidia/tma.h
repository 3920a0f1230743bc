#pragma once

#include "gpu/lower/role.h"
#include "gpu/nvidia/module.h"

namespace despina::gpu::nvidia {

/// Has one lane start the copy of a load's box to `target`, and tell `barrier` how many bytes to expect.
void startTmaLoad(PtxModule& module, Role& role, const Buffer& buffer, Operand target, Operand barrier);

/// Makes one of the kernel's `TmaStores`.
void storeByTma(PtxModule& module, Role& role, ir::OpId id);

/// Waits for the last of those, before the block's shared memory is gone.
void finishTmaStores(Role& role);

}  // namespace despina::gpu::nvidia
