#pragma once

#include "gpu/thread/code.h"

namespace despina::gpu {

/// Of fp32 angles of any size, within 2.5 ulp. Only a thread that holds a huge angle branches to the exact reduction.
Operands sines(Code& code, const Operands& angles);
Operands cosines(Code& code, const Operands& angles);

}  // namespace despina::gpu
