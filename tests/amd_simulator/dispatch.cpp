#include "dispatch.h"

#include <algorithm>

#include "fault.h"
#include "global_memory.h"

namespace amdsim {
namespace {

/// Offsets and remainders are zero, and the buffers of the runtime's services are absent.
u64 hiddenArgument(const Launch& launch, std::string_view kind) {
  if (kind.starts_with("hidden_block_count_")) return launch.grid.at(kind.back() - 'x');
  if (kind.starts_with("hidden_group_size_")) return launch.block.at(kind.back() - 'x');
  if (kind == "hidden_dynamic_lds_size") return launch.dynamicLdsBytes;
  if (kind == "hidden_grid_dims") return 3;
  return 0;
}

}  // namespace

// Scalar loads are widened, so the arguments are padded to a cache line.
Dispatch::Dispatch(const Launch& launch)
    : launch_(launch), arguments_(16 * ((launch.kernel.metadata.argumentBytes / 64) + 1), ~0U) {
  void** given = launch.arguments;
  for (const auto& [kind, offset, size] : launch.kernel.metadata.arguments) {
    std::byte* place = reinterpret_cast<std::byte*>(arguments_.data()) + offset;
    if (kind.starts_with("hidden_")) {
      const u64 value = hiddenArgument(launch, kind);
      std::memcpy(place, &value, std::min(size, sizeof value));
    } else {
      if (given == nullptr) throw sim::Fault("the kernel has arguments, but got none", sim::Status::InvalidValue);
      std::memcpy(place, *given++, size);
    }
  }
  const auto [x, y, z] = launch.block;
  packet_ = {3 << 16,
             x | y << 16,
             z,
             x * launch.grid[0],
             y * launch.grid[1],
             z * launch.grid[2],
             launch.kernel.descriptor.scratchBytes,
             static_cast<u32>(launch.ldsBytes())};
  sim::registerMemory(arguments_.data(), 4 * arguments_.size());
  sim::registerMemory(packet_.data(), sizeof packet_);
}

Dispatch::~Dispatch() {
  sim::forgetMemory(arguments_.data());
  sim::forgetMemory(packet_.data());
}

void Dispatch::start(Wave& wave, Extents block) const {
  const Descriptor& descriptor = launch_.kernel.descriptor;
  wave.reset();
  u32 next = 0;
  const auto givePair = [&](int property, const void* value) {
    if (bitField(descriptor.properties, property, 1) == 0) return;
    wave.setPair(next, reinterpret_cast<u64>(value));
    next += 2;
  };
  if ((descriptor.properties & 0b100'0010'0001) != 0) {
    sim::fail("the descriptor asks for a scratch buffer, flat scratch's base or 32 lanes, which gfx942 lacks");
  }
  givePair(1, packet_.data());
  givePair(2, nullptr);  // the queue
  givePair(3, arguments_.data());
  givePair(4, nullptr);  // the dispatch's number
  if (bitField(descriptor.properties, 6, 1) != 0) wave.scalars[next++] = descriptor.scratchBytes;

  // Firmware that preloads arguments skips the 256 bytes of code that stand in for it.
  const u32 preloaded = bitField(descriptor.preload, 0, 7), firstPreloaded = bitField(descriptor.preload, 7, 9);
  const u32 userRegisters = bitField(descriptor.resources2, 1, 5);
  if (next + preloaded > userRegisters) sim::fail("the descriptor asks for more user SGPRs than it counts");
  for (u32 index = 0; index < preloaded; ++index) wave.scalars[next++] = arguments_.at(firstPreloaded + index);
  if (preloaded > 0) wave.pc += 256;

  next = userRegisters;
  for (int axis = 0; axis < 3; ++axis) {
    if (bitField(descriptor.resources2, 7 + axis, 1) != 0) wave.scalars[next++] = block[axis];
  }
  const auto [width, height, depth] = launch_.block;
  const u32 axes = bitField(descriptor.resources2, 11, 2) + 1;
  const int lanes = std::min<u64>(kLanes, launch_.threads() - (kLanes * wave.index));
  for (int lane = 0; lane < lanes; ++lane) {
    const u32 thread = (kLanes * wave.index) + lane;
    const u32 packed = thread % width | (thread / width % height) << 10 | (thread / width / height) << 20;
    wave.vectors[0][lane] = bitField(packed, 0, 10 * axes);
  }
  wave.setPair(kExec, kAllLanes >> (kLanes - lanes));
}

}  // namespace amdsim
