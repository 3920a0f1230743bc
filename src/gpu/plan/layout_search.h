#pragma once

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// Chooses layouts by cost. Those that propagate from dots and accesses are the ones to beat. Each loop without a dot,
/// and a kernel without any, then tries a few blocked layouts for its largest tiles, and keeps the cheapest. A
/// load that is broadcast in a loop tries being loaded once and converted.
Layouts chooseLayouts(const AnalyzedKernel& kernel, const Plan& plan);

}  // namespace despina::gpu
