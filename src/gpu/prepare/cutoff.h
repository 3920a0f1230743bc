#pragma once

#include <optional>
#include <vector>

#include "gpu/analysis/kernel.h"
#include "ir/builder.h"

namespace despina::gpu {

/// A kernel that returns at once if its id along one axis is past some bound:
///
///     length = tl.load(Lengths + tl.program_id(2))
///     if tl.program_id(1) * BM >= length:
///         return
///
/// The grid is sized for the longest group of rows, and the others leave programs idle. Here the cutoff is along axis
/// 1, axis 2 counts the groups, and `cdiv(length, BM)` says how far the live programs of a group reach.
struct Cutoff {
  /// The branches that all of the kernel's work lies in, from the outermost to the one that cuts off.
  std::vector<ir::OpId> guards;
  int axis = 0;
  /// The only other axis that they depend on, or -1.
  int groupAxis = -1;

  static std::optional<Cutoff> of(const AnalyzedKernel& kernel);

  /// A u32 up to `size`, the grid's along `axis`, such that no program of `group` from there on does anything.
  ir::ValueId emitReach(const AnalyzedKernel& kernel, ir::Builder& out, ir::ValueId group, ir::ValueId size) const;
};

}  // namespace despina::gpu
