#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "ir/function.h"
#include "passes/fusion/fusion.h"

namespace despina::passes {

/// Told of each pass once it has run. Dumping, timing and verifying all hang off this.
using Observer = std::function<void(std::string_view pass, const ir::Function&)>;

/// Computes indices in 64 bits, by the rule in wide_values.h, unless the parameters' facts say that all tensors are
/// small. This is part of what a program means, so it runs first, for the evaluator too. Gives the results of the
/// arithmetic that it has widened, each with the type that it had.
std::map<ir::ValueId, DType> widenOffsets(ir::Function& fn);

/// The passes that both back ends share. They rely on the parameters' facts, and leave every access that has
/// structure in box form (see ir/access.h).
void optimize(ir::Function& fn, const Observer& observe = {});

/// The same, with neighbouring programs fused where that pays. `isGridLarge` says that the grid has at least
/// `leastProgramsToFuse` programs.
Fusion optimizeAndFuse(ir::Function& fn, const FusionTarget& target, bool isGridLarge, const Observer& observe = {});

/// 0 if the size of the grid makes no difference.
int64_t leastProgramsToFuse(ir::Function fn, const FusionTarget& target);

}  // namespace despina::passes
