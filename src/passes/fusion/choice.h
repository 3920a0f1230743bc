#pragma once

#include "passes/fusion/fusion.h"
#include "passes/fusion/groups.h"

namespace despina::passes::fusion {

struct Choice {
  std::vector<Direction> directions;
  Extents extents{1, 1};
  Grouping grouping = Grouping::ByCell;
  Fusion fusion;
};

/// Weighs every way to group the programs by the bytes that their busiest loop would load. Throws `Declined` if none
/// is both possible and worth it.
Choice chooseGroups(const Source& source, const FusionTarget& target);

}  // namespace despina::passes::fusion
