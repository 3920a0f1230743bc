#pragma once

#include "passes/fusion/groups.h"
#include "passes/fusion/placement.h"

namespace despina::passes::fusion {

/// Appends the source's body, for all members of `group` at once. `out` writes to a copy of the source.
void writeEnlargedBody(ir::Builder& out, const Variation& variation, const Placements& placements, const Group& group,
                       Extents extents);

}  // namespace despina::passes::fusion
