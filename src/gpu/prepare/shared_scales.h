#pragma once

#include "ir/function.h"

namespace despina::gpu {

/// Quantised dots load `scales[column // group]` in each step, with a group that is usually as wide as the tile.
/// Handing every thread its columns' scales takes a third as long as the dot. So scalars test whether all columns
/// share one, and then only that is loaded:
///
///     if first // group == last // group:   sum += product * scales[first // group]
///     else:                                 sum += product * scales[column // group]
void shareScales(ir::Function& fn);

}  // namespace despina::gpu
