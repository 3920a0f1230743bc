#pragma once

#include "gpu/strategy.h"

namespace despina::gpu {

/// Plans and lowers a prepared kernel, with as few stages as it takes to fit in shared memory, and chooses how many
/// blocks a multiprocessor is to hold.
Program fitAndLower(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                    const Options& options, const Observer& observe);

/// Whether the kernel, with all its stages, takes at most half of a multiprocessor's shared memory.
bool leavesRoomForOtherBlocks(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                              const Options& options);

bool fitsWithTwoStages(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                       const Options& options);

}  // namespace despina::gpu
