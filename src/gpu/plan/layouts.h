#pragma once

#include <map>
#include <optional>

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Where the consumers keep each tile.
struct Layouts {
  /// Cheap index arithmetic, and views, are rematerialised in whichever layout needs them.
  IdMap<ir::ValueId, bool> isRematerialized;
  /// The layout in which each value is made, or carried.
  IdMap<ir::ValueId, std::optional<Layout>> homes;
  /// The layout in which each access is made.
  std::map<ir::OpId, Layout> accesses;

  const Layout& of(ir::ValueId value) const;
};

/// Tiles whose layout is fixed before any is propagated.
using Anchors = std::map<ir::ValueId, Layout>;

/// Propagates layouts from the anchors and the operations that care most (dots, then the largest accesses) through all
/// that does not care. Where two meet, a conversion is inserted.
Layouts propagateLayouts(const AnalyzedKernel& kernel, const Plan& plan, const Anchors& anchors = {});

/// The layout of a reduction's result. If it `scatters`, lanes that would hold copies share out the rest instead.
Layout reducedLayout(const Layout& operand, const ir::Shape& shape, int axis, bool scatters);

/// The layout of a joined tile whose halves are in `half`, and the reverse, if each pair is in one thread.
Layout joinedLayout(const Layout& half);
std::optional<Layout> halvedLayout(const Layout& joined);

}  // namespace despina::gpu
