#pragma once

#include <optional>

#include "gpu/analysis/kernel.h"
#include "gpu/thread/module.h"

namespace despina::gpu {

/// Applies integer arithmetic more cheaply than its type asks, if ranges allow: in 32 bits, without a sign, or not at
/// all. Converts small integers cheaply too.
std::optional<Operands> applyNarrowly(Module& module, const AnalyzedKernel& kernel, const ir::Op& op,
                                      const std::vector<Operands>& inputs);

}  // namespace despina::gpu
