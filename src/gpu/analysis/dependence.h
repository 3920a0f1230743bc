#pragma once

#include "gpu/analysis/kernel.h"

// Dependence tests between two accesses of one program. Besides tensors that do not overlap, they tell apart boxes with
// constant strides that lie a constant distance from each other.

namespace despina::gpu {

/// Whether the two may touch the same byte, in the same iteration of every loop that holds both.
bool mayIntersect(const AnalyzedKernel& kernel, ir::OpId first, ir::OpId second);

/// Whether they may in different iterations of `loop`, which holds both.
bool mayIntersectAcross(const AnalyzedKernel& kernel, ir::OpId loop, ir::OpId first, ir::OpId second);

}  // namespace despina::gpu
