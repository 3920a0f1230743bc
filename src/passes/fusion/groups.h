#pragma once

#include "despina/grid.h"
#include "passes/fusion/members.h"

namespace despina::passes::fusion {

/// How many members a group has in each direction, at most.
using Extents = std::array<int, kMostDirections>;

/// One group, as scalars of the fused kernel.
struct Group {
  /// The leader's ids, and the sizes of the grid that the author asked for.
  std::array<ir::ValueId, 3> ids;
  std::array<ir::ValueId, 3> gridSizes;
  /// The members are a rectangle that starts at the leader and is this long, from 1 up, in each direction.
  Indices counts;

  /// The answer to a `program_id` or a `num_programs`; kNoValue for any other value.
  ir::ValueId answer(const ir::Function& fn, ir::ValueId value) const;
};

/// Who runs the neighbours for which a guess fails. The grid is cut into cells of `Extents` either way, and each cell
/// into groups that agree.
enum class Grouping : uint8_t {
  /// A block takes a cell, and runs its groups one after another. No block is idle.
  ByCell,
  /// A block is launched for each program, and ends at once unless it leads a group. Programs that share nothing then
  /// still run side by side. For one direction, with no stride.
  ByElection,
};

/// Appends code that finds this block's groups, and has `run` write the kernel for one. Gives how many programs a block
/// stands for along each axis; unless all are 1, the function gains the grid's three sizes as parameters.
Grid forEachGroup(ir::Builder& out, const Variation& variation, Extents extents, Grouping grouping,
                  const std::function<void(ir::Builder&, const Group&)>& run);

}  // namespace despina::passes::fusion
