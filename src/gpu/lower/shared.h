#pragma once

#include "gpu/lower/threads.h"

namespace despina::gpu {

/// A tile in shared memory.
struct SharedTile {
  Operand base;
  IndexMap offsets;
  DType dtype{};
};

/// The widest instruction that moves a tile between registers and shared memory.
struct Move {
  enum class Mode : uint8_t { Vector, Matrix, TransposedMatrix };

  Mode mode = Mode::Vector;
  /// The register bits that one instruction covers, in order.
  Bits registers;
  /// The index bits that each lane bit contributes to the address.
  Bits addressLanes;

  /// `hasMatrices` says whether the chip has `ldmatrix`, or `stmatrix`, as the case may be.
  static Move choose(const Layout& layout, const IndexMap& offsets, int elementBytes, bool hasMatrices);
};

/// The address of the element at `index` plus the thread's share.
Address sharedAddress(Threads& threads, const SharedTile& shared, const Bits& lanes, const Bits& warps, uint32_t index);

/// `layout` may describe only a part of the tile; `origin` is then the index of that part.
Tile readShared(Threads& threads, const SharedTile& shared, const Layout& layout, uint32_t origin = 0);
void writeShared(Threads& threads, const SharedTile& shared, const Tile& tile, uint32_t origin = 0);

/// The part of `tile` in `layout`, which has the same threads, at `origin`.
Tile partOf(const Tile& tile, const Layout& layout, uint32_t origin = 0);

}  // namespace despina::gpu
