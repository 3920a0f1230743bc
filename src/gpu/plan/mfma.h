#pragma once

#include "gpu/layout.h"

// AMD's MFMA multiplies square tiles of 16 or 32, in a warp of 64 lanes. Its result has rows along a lane's registers,
// so we give it the operands the other way round, and it computes the transposed dot. A lane then holds runs of four
// columns, which suit both a store and the next dot's left operand. For a tile of 32:
//
//                 columns 0-3, 8-11, 16-19, 24-27     4-7, 12-15, 20-23, 28-31
//     row 0                  lane 0                           32
//     row 1                       1                           33
//     ...
//     row 31                     31                           63
//
// A tile of 16 has four groups of 16 lanes, with one such run each. Of an operand too, a lane holds one row or column,
// and the groups share out the depth. They may do so in any way, provided that it is the same for both operands.

namespace despina::gpu {

struct MfmaShape {
  int size = 0;
  /// Of each operand, in one lane.
  int elements = 0;
  /// The columns that lie side by side in one lane's sums. Those of fp64 are dealt out one at a time.
  int run = 4;

  int groups() const { return 64 / size; }
  int depth() const { return elements * groups(); }
  int sums() const { return size / groups(); }

  /// `rows`, `columns` and `others` are the bits that are not the warps'. The leading registers are one instruction's.
  Layout accumulator(const Bits& rows, const Bits& columns, const Bits& others, const Bits& warps) const;
  /// `sums` is the accumulator's layout in the operand's index. Each group takes `neighbours` elements at a time of
  /// the depth, whose bits come first among the registers.
  Layout operand(const Layout& sums, Bits own, const Bits& depth, int neighbours) const;
};

/// The layout in which to hold a tile that is contiguous along `inner` in global memory, and along `vector` in shared
/// memory. A thread has a patch that is wide along both, and transposes it in its registers. It loads at most
/// `mostLoaded` elements at a time.
Layout transposingLayout(const ir::Shape& shape, const Bits& inner, int mostLoaded, const Bits& vector,
                         ThreadShape threads);

}  // namespace despina::gpu
