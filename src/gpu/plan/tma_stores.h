#pragma once

#include "gpu/plan/layouts.h"

namespace despina::gpu {

/// A store or an atomic sum that leaves by TMA, so that it drains while the next tile is computed. Each warp writes its
/// own part to a staging area of its own and copies that, so the warps never wait for each other.
struct TmaStore {
  TmaBox box;
  /// A warp's part goes in pieces of this shape, rows by columns.
  Panels piece;
  /// The index bits within a piece, and those that count the pieces.
  Bits within;
  Bits pieces;
  /// Whether one program may store to the same place twice by this one operation.
  bool mayFollowItself = false;
};

struct TmaStores {
  std::map<ir::OpId, TmaStore> stores;
  int stagingBytesPerWarp = 0;

  /// Those that can leave so, with at most `bytes` of staging for all warps.
  static TmaStores choose(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, int bytes);
};

}  // namespace despina::gpu
