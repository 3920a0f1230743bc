#pragma once

#include "gpu/lower/role.h"

namespace despina::gpu {

/// Has one lane start the copy of a load's box to `target`, and tell `barrier` how many bytes to expect.
void startTmaLoad(Role& role, const Buffer& buffer, Operand target, Operand barrier);

/// Sends results out through the copy engine, so that they drain while the next tile is computed. Each warp writes its
/// own part to a staging area of its own and copies that, so the warps never wait for each other.
class TmaStores {
 public:
  /// Takes at most `bytes` of shared memory, for as long as the kernel runs.
  TmaStores(Role& role, int bytes);

  /// Returns false, having done nothing, for a store that the engine cannot make.
  bool store(ir::OpId id);
  /// Waits for the last copies, before the block's shared memory is gone.
  void finish();

 private:
  struct Store {
    TmaBox box;
    /// A warp's part goes in pieces of this shape, rows by columns.
    Panels piece;
    /// The index bits within a piece, and those that count the pieces.
    Bits within;
    Bits pieces;
  };

  std::optional<Store> analyze(ir::OpId id) const;
  void copyOut(ir::OpId id, const Store& store, const Tile& tile);

  Role& role_;
  std::map<ir::OpId, Store> stores_;
  int bytesPerWarp_ = 0;
  int offset_ = 0;
};

}  // namespace despina::gpu
