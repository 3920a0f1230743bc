#pragma once

#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// What one operation of the consumer does with shared memory, apart from the producer's rings. Allocation and the
/// placing of barriers both read this, and lowering must agree with it.
struct SharedUse {
  /// Memory that it writes and then reads.
  int scratchBytes = 0;
  /// Buffers whose memory it starts to write, and those whose memory it gives up.
  std::vector<int> opens;
  std::vector<int> closes;
  /// Whether all warps wait for each other in it, after its accesses to global memory and before it reads its scratch.
  bool hasBarrier = false;

  static SharedUse of(const TileKernel& tile, ir::OpId id);
};

/// Whether several threads hold the result of an atomic access, and so must be told it by the one that made it.
bool sharesResult(const TileKernel& tile, ir::OpId atomic);

}  // namespace despina::gpu
