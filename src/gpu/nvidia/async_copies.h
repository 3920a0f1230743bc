#pragma once

#include "gpu/lower/role.h"
#include "gpu/lower/shared.h"

namespace despina::gpu::nvidia {

/// The `cp.async` instructions that copy what the load gives into shared memory if `condition` holds, for the caller to
/// place. Their operands are computed here. There are none if the load cannot be copied so.
std::vector<Instruction> asyncCopies(Role& role, ir::OpId id, const SharedTile& shared, Operand condition);

/// Copies what the load gives into shared memory. Returns true if it did so by `cp.async`, which is yet to finish.
bool copyToShared(Role& role, ir::OpId id, const SharedTile& shared);

/// A later iteration's `cp.async`s, ready to go among the instructions of a dot by `mma.sync`. Issued in one run, they
/// would leave the tensor cores idle, since all warps come to them at once from a barrier.
struct DeferredCopies {
  std::vector<Instruction> instructions;
  /// Whether the very next iteration waits for them.
  bool areUrgent = false;

  /// Writes those that follow the reading of the fragments for this step of the dot.
  void issue(Code& code, int step, int steps) const;
};

}  // namespace despina::gpu::nvidia
