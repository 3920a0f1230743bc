#pragma once

#include "gpu/gpu.h"
#include "gpu/plan/plan.h"

namespace despina::gpu {

inline constexpr int kMostStages = 8;

/// Plans and lowers a prepared kernel, lowering the wishes as far as it takes to fit in shared memory.
///
/// A kernel with a producer is made to leave room for more blocks on its multiprocessor, if that costs little: one
/// block's products then run while another computes on its results.
Program fitAndLower(const Kernel& kernel, const Wishes& wishes, const Options& options, const Observer& observe);

}  // namespace despina::gpu
