#pragma once

#include "gpu/analysis/kernel.h"

namespace despina::gpu {

/// The loads that are worth staging in shared memory: tiles that a `dot` consumes, or that are loaded beside one.
std::vector<ir::OpId> stagingCandidates(const AnalyzedKernel& kernel);

/// Whether the load is in the body of the innermost loop around some `dot`.
bool isBesideDot(const AnalyzedKernel& kernel, ir::OpId load);

/// How the load's tile would lie in shared memory.
Panels panelsOf(const AnalyzedKernel& kernel, ir::OpId load);

/// Whether each row is one run in memory that is live from its start, yet not aligned as `cp.async` needs it.
bool needsShifting(const AnalyzedKernel& kernel, ir::OpId load);

}  // namespace despina::gpu
