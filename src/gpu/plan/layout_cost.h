#pragma once

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// A guess at how often a block's operations run in one program.
double frequencyOf(const AnalyzedKernel& kernel, ir::BlockId block);

/// Estimates the issue slots that one warp spends on all that layouts affect: arithmetic, rematerialisation,
/// conversions, shuffles and memory transactions. Only differences between two assignments mean anything.
double estimateCost(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts);

}  // namespace despina::gpu
