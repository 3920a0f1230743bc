#include "gpu/tile/allocation.h"

#include <algorithm>
#include <set>

#include "gpu/tile/shared_use.h"
#include "ir/control.h"
#include "support/round_up.h"

namespace despina::gpu {

using namespace ir;

namespace {

using Intervals = std::set<Interval>;

Interval firstFit(const Intervals& taken, int bytes, int alignment) {
  int begin = 0;
  for (const Interval& other : taken) {
    if (other.overlaps({begin, begin + bytes})) begin = roundUp(other.end, alignment);
  }
  return {begin, begin + bytes};
}

class Allocator {
 public:
  /// Up to `ceiling`, fresh memory is preferred to a barrier.
  Allocator(const TileKernel& tile, int ceiling)
      : tile_(tile), fn_(tile.consumer.fn), ceiling_(ceiling), map_(tile.plan), live_{{0, map_.bytes}} {}

  SharedMemoryMap run() {
    if (const int bytes = tile_.tmaStores.stagingBytesPerWarp * tile_.consumer.warps; bytes > 0)
      map_.tmaStaging = allocate(bytes, Panels::kAlignment).begin;
    visit(Function::body());
    return map_;
  }

 private:
  /// The last pieces of one iteration are followed by those that the next one writes before its first barrier.
  struct Loop {
    Intervals first;
    bool hasBarrier = false;
  };

  void visit(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      const Op& op = fn_.op(id);
      if (info(op.kind).family != Family::Control) {
        place(id);
        continue;
      }
      if (isLoop(op.kind)) loops_.emplace_back();
      for (const BlockId region : op.regions) visit(region);
      if (isLoop(op.kind)) loops_.pop_back();
    }
  }

  void place(OpId id) {
    const SharedUse use = SharedUse::of(tile_, id);
    for (const int buffer : use.opens)
      map_.buffers[buffer] = allocate(bytesOf(tile_.plan.buffers[buffer]), Panels::kAlignment);
    if (use.scratchBytes > 0) map_.scratch[id] = allocate(use.scratchBytes, kBankRowBytes);
    if (use.hasBarrier) justFreed_.clear();
    if (use.hasBarrier && !loops_.empty()) loops_.back().hasBarrier = true;
    if (use.scratchBytes > 0) free(map_.scratch.at(id));
    for (const int buffer : use.closes) free(map_.buffers.at(buffer));
  }

  int bytesOf(const Buffer& buffer) const {
    if (buffer.feed == Feed::Registers) return buffer.panels.bytes();
    const Ring& ring = tile_.plan.rings[buffer.ring];
    return ring.slots * ring.slotBytes;
  }

  Interval allocate(int bytes, int alignment) {
    Interval chosen = firstFit(live_, bytes, alignment);
    Intervals avoided = live_;
    const auto tryAvoiding = [&](const Intervals& more) {
      avoided.insert(more.begin(), more.end());
      if (const Interval clear = firstFit(avoided, bytes, alignment); clear.end <= ceiling_) chosen = clear;
    };
    tryAvoiding(justFreed_);
    if (!loops_.empty()) {
      tryAvoiding(loops_.back().first);
      if (!loops_.back().hasBarrier) loops_.back().first.insert(chosen);
    }
    live_.insert(chosen);
    map_.bytes = std::max(map_.bytes, chosen.end);
    return chosen;
  }

  void free(const Interval& interval) {
    live_.erase(interval);
    justFreed_.insert(interval);
  }

  const TileKernel& tile_;
  const Function& fn_;
  int ceiling_;
  SharedMemoryMap map_;
  Intervals live_;
  Intervals justFreed_;
  std::vector<Loop> loops_;
};

}  // namespace

void allocateSharedMemory(TileKernel& tile, const TargetInfo& target) {
  tile.shared = Allocator(tile, 0).run();
  const int blocks = target.residentBlocks(tile.consumer.warps, TargetInfo::kRegisterUnit, tile.shared.bytes);
  if (blocks == 0) return;
  // Shared memory is taken from the L1 cache, which a kernel with no buffers relies on.
  const int slack = tile.plan.buffers.empty() ? 4 * 1024 : 32 * 1024;
  const int ceiling = std::min(target.sharedBytesPerBlock(blocks), tile.shared.bytes + slack);
  SharedMemoryMap roomy = Allocator(tile, ceiling).run();
  if (roomy.bytes <= ceiling) tile.shared = std::move(roomy);
}

}  // namespace despina::gpu
