#pragma once

#include "gpu/lower/role.h"
#include "gpu/lower/shared.h"

namespace despina::gpu {

/// Where the plan's buffers are in shared memory, as one role sees them.
class Buffers {
 public:
  explicit Buffers(Role& role) : addresses(role.plan.buffers.size()), role_(role) {}

  /// By buffer: the slot that was last acquired or filled.
  Operands addresses;

  SharedTile tile(int buffer) const;
  /// Acquires a buffer that the threads fill from their registers.
  void stage(int buffer);

 private:
  Role& role_;
};

}  // namespace despina::gpu
