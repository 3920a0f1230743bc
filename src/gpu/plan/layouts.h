#pragma once

#include <map>
#include <optional>

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Where the computing warps keep each tile.
struct Layouts {
  /// Cheap index arithmetic, and views, are computed on demand in whichever layout needs them.
  IdMap<ir::ValueId, bool> isOnDemand;
  /// The layout in which each value is made, or carried.
  IdMap<ir::ValueId, std::optional<Layout>> homes;
  /// The layout in which each access is made.
  std::map<ir::OpId, Layout> accesses;

  const Layout& of(ir::ValueId value) const;
};

/// Lets layouts spread from the operations that care most (dots, then the largest accesses) through all that does not
/// care. Where two meet, lowering converts: just after a load or just before a store, where tiles are narrowest.
Layouts assignLayouts(const Kernel& kernel, const Plan& plan);

/// The layout of a joined tile whose halves are in `half`, and the reverse, if each pair is in one thread.
Layout joinedLayout(const Layout& half);
std::optional<Layout> halvedLayout(const Layout& joined);

}  // namespace despina::gpu
