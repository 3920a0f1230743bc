#pragma once

#include "gpu/strategy.h"
#include "ir/function.h"

namespace despina::gpu {

/// Issues together those dots of a loop that need nothing but loads, so that the tensor cores run the later ones while
/// the threads work on the first one's result. In attention's backward pass:
///
///     s = dot(q, k); p = exp(s); dp = dot(do, v)    becomes    s = dot(q, k); dp = dot(do, v); p = exp(s)
///
/// Their results are then live at once, so only as many move as the registers hold.
void hoistDots(ir::Function& fn, const Strategy& strategy);

}  // namespace despina::gpu
