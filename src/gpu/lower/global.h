#pragma once

#include "gpu/lower/addresses.h"
#include "gpu/lower/shared.h"

// Loads and stores by the threads themselves. They move whole vectors, with one test each. If a bound may cut through a
// vector, a branch that is taken only in such a tile deals with those elements one by one.

namespace despina::gpu {

/// The registers that a load has been issued into. Nothing waits for memory until they are read.
struct IssuedLoad {
  /// Without the registers that would only repeat others.
  Layout layout;
  int vector = 1;
  Operands words;

  Tile unpacked(Code& code, DType dtype, const Layout& wanted) const;
};

IssuedLoad issueLoad(Role& role, ir::OpId id, const Layout& layout);
Tile load(Role& role, ir::OpId id, const Layout& layout);
void store(Role& role, ir::OpId id, const Layout& layout);

/// Copies what the load gives into shared memory, as many elements at a time as there are registers for.
void copyThroughRegisters(Role& role, ir::OpId id, Addresses& addresses, const SharedTile& shared);

/// Asks the L2 cache for a box's live part.
void prefetchToCache(Role& role, ir::OpId id);

}  // namespace despina::gpu
