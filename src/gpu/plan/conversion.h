#pragma once

#include <optional>

#include "gpu/layout.h"

namespace despina::gpu {

/// How tiles get from one layout to another: by selecting among a thread's own registers, by shuffles, or by a trip
/// through shared memory, whichever is cheapest.
struct Conversion {
  /// A way that does not leave the warp's registers.
  struct Shuffles {
    /// What each of the reader's lane bits and warp bits contributes to the lane that it reads from.
    Bits fromLane;
    /// Those of its lane bits and warp bits, by position, that pick a register there.
    std::vector<size_t> selectors;
    /// Whether each lane reads from itself.
    bool staysInLane = false;
  };

  Layout from;
  Layout to;
  /// One for each tile. They go together, and share barriers.
  std::vector<DType> dtypes;
  std::optional<Shuffles> shuffles;
  /// Register bits of both layouts, whose values take turns in the scratch memory so that it can be smaller.
  Bits rounds;

  static Conversion of(const Layout& from, const Layout& to, std::vector<DType> dtypes);

  /// The scratch memory for one of the tiles, and for all.
  int scratchBytes(DType dtype) const;
  int scratchBytes() const;
  /// Whether each warp reads only what it has written itself, and so need not wait for the others.
  bool staysInWarps() const { return shuffles || (from.warps == to.warps && position(from.warps, 0) < 0); }
};

/// The lane of `layout` that holds the element, as far as its lane bits tell.
uint32_t laneOf(const Layout& layout, uint32_t index);

}  // namespace despina::gpu
