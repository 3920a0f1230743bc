#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu {

/// One operand of a dot, wherever it is.
class Factor {
 public:
  Factor(Role& role, const Buffers& buffers, ir::OpId dot, const DotPlan::Side& side);

  const DotPlan::Side& side;
  const DType dtype;

  int depth() const { return 1 << depthBits_.size(); }
  uint32_t indexOf(uint32_t resultIndex, int depth) const {
    return fromResult_(resultIndex) ^ combine(depthBits_, depth);
  }
  bool isInRegisters() const { return side.buffer < 0; }
  Operand bufferAddress() const { return shared_.base; }

  /// Makes the `step` elements from `depth` on available in registers.
  void fetch(int depth, int step);
  Operand element(uint32_t index) const { return registers_.at(index); }
  /// The first `count` elements of the fragment that starts at `index`.
  Operands fragment(uint32_t index, int count) const;

 private:
  Threads& threads_;
  IndexMap fromResult_;
  Bits depthBits_;
  SharedTile shared_;
  Tile registers_;
  int fetched_ = -1;
};

/// Computes a dot by plain multiply-adds.
Tile lowerFmaDot(Role& role, const Buffers& buffers, ir::OpId dot);

}  // namespace despina::gpu
