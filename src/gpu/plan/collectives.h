#pragma once

#include "gpu/plan/conversion.h"
#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// The layouts through which a `reduce` or a `scan` takes its tiles.
///
/// Both combine within each thread, then across lanes, and then, after one exchange of partial results, across warps. A
/// lane bit that has been combined holds copies. In a reduction it may take over a register bit instead, which halves
/// the shuffles from there on: that is a reduce-scatter.
struct CollectivePlan {
  Layout operands;
  /// Gives every warp the others' partial results, if the axis runs across warps.
  std::optional<Conversion> exchange;
  /// For a reduction: `results`, but in the operands' index.
  Layout folded;
  Layout results;

  static CollectivePlan of(const ir::Function& fn, const Layouts& layouts, const ir::Op& op);
};

}  // namespace despina::gpu
