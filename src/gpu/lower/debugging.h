#pragma once

#include "gpu/lower/role.h"

namespace despina::gpu {

void lowerPrint(Role& role, const ir::Op& op);
void lowerAssert(Role& role, const ir::Op& op);

}  // namespace despina::gpu
