#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/nvidia/ptx.h"

namespace despina::gpu::nvidia {

/// Writes all that the consumers do with tensor memory.
///
/// One thread issues each dot for all, after a barrier, and commits it to the next of a ring of `mbarrier`s, on which
/// every thread waits. That barrier also keeps the ring from getting a whole turn ahead of the slowest warp.
class TensorMemory {
 public:
  /// Allocates the columns, if the kernel has any.
  TensorMemory(Role& role, const Buffers& buffers);
  /// Frees them.
  void finish();

  void load(ir::ValueId value, int buffer);
  void store(ir::ValueId value, int buffer);
  void issueDot(ir::OpId id);
  void awaitDots(int pending);

 private:
  bool isUsed() const;
  void inFirstWarp(const Code::Body& body);
  /// The address of the element at `index`, as a whole warp moves it or as the tensor cores take it.
  Address warpsAddress(int buffer, uint32_t index);
  Address address(int buffer, uint32_t index);
  Operand barrierOf(Operand dot);
  /// The instruction for the part of the dot that starts there.
  Ptx product(const ir::Op& op, const DotPlan& dot, int row, int column, int depth);

  Role& role_;
  const Buffers& buffers_;
  Code& code_;
  Threads& threads_;
  const TileKernel& tile_;
  Operand base_;
  /// By buffer: where its current slot starts, less the buffer's first column.
  Operands bases_;
  /// How many dots have been issued, and how many waited for.
  Operand issued_;
  Operand awaited_;
};

}  // namespace despina::gpu::nvidia
