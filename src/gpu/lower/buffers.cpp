#include "gpu/lower/buffers.h"

namespace despina::gpu {

SharedTile Buffers::tile(int buffer) const {
  const Buffer& planned = role_.plan.buffers[buffer];
  return {addresses[buffer], planned.panels.offsets(), role_.fn.dtype(planned.value)};
}

void Buffers::stage(int buffer) {
  const ir::ValueId staged = role_.plan.buffers[buffer].value;
  const Tile value = role_.get(staged, role_.layouts.of(staged));
  addresses[buffer] = role_.threads.address(role_.tileKernel.shared.buffers.at(buffer).begin);
  writeShared(role_.threads, tile(buffer), value);
}

}  // namespace despina::gpu
