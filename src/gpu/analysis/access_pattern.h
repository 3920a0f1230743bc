#pragma once

#include "gpu/layout.h"
#include "ir/op.h"

namespace despina::gpu {

class AnalyzedKernel;

/// How an access lies in memory, and hence which layouts move it well.
struct AccessPattern {
  /// The axis along which neighbours are adjacent in memory, or -1.
  int innerAxis = -1;
  /// How many of those one instruction may move: they are aligned, and the mask treats them alike. The box's bounds
  /// may still cut through them.
  int vector = 1;
  int elementBytes = 0;
  /// The index bits, the inner axis's first, and how many are the inner axis's.
  Bits order;
  int innerBits = 0;
  /// For a load, the index bits that make no difference to what it gives, as in `scales[column // 128]`.
  uint32_t uniformBits = 0;
  bool isStore = false;

  static AccessPattern of(const AnalyzedKernel& kernel, ir::OpId access);

  /// The best layout for this access alone.
  Layout coalesced(ThreadShape threads) const;
  /// A good layout that keeps elements in the warps where `other` has them, as far as it can.
  Layout coalescedNear(const Layout& other) const;
  /// Whether accessing in this layout is cheaper than converting to a better one.
  bool suits(const Layout& layout) const;
  /// How many elements one instruction moves in this layout.
  int vectorIn(const Layout& layout) const;
  /// How many instructions a thread needs in this layout, and how many registers they load into.
  int instructionsIn(const Layout& layout) const;
  int registersIn(const Layout& layout) const;
};

}  // namespace despina::gpu
