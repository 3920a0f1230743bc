#pragma once

#include "gpu/lower/role.h"

namespace despina::gpu {

/// Writes the author's PTX once for each pack of elements. Narrow elements are packed into 32-bit registers.
void lowerInlineAsm(Role& role, ir::OpId id);

}  // namespace despina::gpu
