#pragma once

#include "cpu/cpu.h"
#include "passes/fusion/fusion.h"

namespace despina::cpu {

/// Larger tiles pack each operand fewer times. Programs are fused only where that keeps every bit of the result.
passes::FusionTarget fusionTargetFor(const Options& options, int threads);

}  // namespace despina::cpu
