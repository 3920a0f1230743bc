#pragma once

#include "gpu/strategy.h"
#include "ir/function.h"

namespace despina::gpu {

/// Rotates each loop of the form `s = dot(..); p = f(s); acc = dot(p, v, g(acc))`, so that the second dot of one
/// iteration runs on the tensor cores while the threads compute `f` of the next:
///
///     s = dot(.. 0); p = f(s); acc = g(acc)
///     for k in 1 .. n-1:   s = dot(.. k); acc = dot(p, v[k-1], acc); p = f(s); acc = g(acc)
///     acc = dot(p, v[n-1], acc)
///
/// Every value is computed exactly as before. Only loops whose extra live tile fits in the registers are rotated.
void overlapDots(ir::Function& fn, const Strategy& strategy);

}  // namespace despina::gpu
