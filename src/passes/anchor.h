#pragma once

#include "passes/conditions.h"

namespace despina::passes {

/// Makes an address exact in its live lanes, though its int32 parts may wrap (see Affine::mayWrap).
///
/// The tensors are small and live lanes are in bounds, so two of them lie less than 2^31 elements apart, and the low 32
/// bits of their distance are all of it. Between live neighbours the stride is therefore exact, once it is wrapped to
/// int32 itself, and a rectangle of live lanes is affine from its first corner. It remains to get that corner right:
///
/// - If it is the tile's own corner, the address is exact there already.
/// - If the mask has a begin, the corner's offset from the tensor's start is computed in int32.
/// - If the mask has holes, a short constant stride keeps the tile's corner so near a live lane that its offset still
///   fits in int32.
///
/// Gives the axes that none of this serves, and changes `address` only if there are none. `begins` holds each axis's
/// first live index, as an int64.
AxisSet anchorAddress(Scalars& scalars, ir::Builder& out, Affine& address, const Conditions& conditions,
                      const ir::Values& begins, const ir::Type& tile);

}  // namespace despina::passes
