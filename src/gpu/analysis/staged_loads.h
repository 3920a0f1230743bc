#pragma once

#include "gpu/analysis/kernel.h"

namespace despina::gpu {

/// The loads that are worth staging in shared memory: tiles that a `dot` consumes, or that are loaded beside one.
std::vector<ir::OpId> stagingCandidates(const AnalyzedKernel& kernel);

/// One warp can copy so many bytes in passing.
inline constexpr int kMostVectorBytes = 1024;

/// Whether the load gives a value for each column of some tile, such as their scales, of which at least so many may
/// differ. A thread that holds a dot's result needs a quarter of them, and each takes an address, a mask and a load.
bool isColumnVector(const AnalyzedKernel& kernel, ir::OpId load, int leastDistinct);

/// Whether the load is in the body of the innermost loop around some `dot`.
bool isBesideDot(const AnalyzedKernel& kernel, ir::OpId load);

/// How the load's tile would lie in shared memory.
Panels panelsOf(const AnalyzedKernel& kernel, ir::OpId load);

/// Whether each row is one run in memory that is live from its start, yet not aligned as `cp.async` needs it.
bool needsShifting(const AnalyzedKernel& kernel, ir::OpId load);

}  // namespace despina::gpu
