#include "gpu/tile/tensor_allocation.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "gpu/analysis/tensor_cores.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The fewest that `tcgen05.alloc` hands out.
constexpr int kLeastColumns = 32;

/// For each buffer, the operations from the first that touches it to the last, numbered in the order of the text.
class TensorLiveness {
 public:
  explicit TensorLiveness(const TileKernel& tile)
      : lifetimes(tile.plan.tensorMemory.buffers.size(), {INT32_MAX, 0}), plan_(tile.plan), fn_(tile.consumer.fn) {
    visit(Function::body());
  }

  std::vector<Interval> lifetimes;

 private:
  void touch(int buffer, int since) { lifetimes[buffer] = {std::min(lifetimes[buffer].begin, since), clock_ + 1}; }

  void touchInFlight(int since) {
    for (const OpId dot : inFlight_) {
      for (const int buffer : plan_.dots.at(dot).tensorBuffers) {
        if (buffer >= 0) touch(buffer, since);
      }
    }
  }

  void visit(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      const Op& op = fn_.op(id);
      const int start = ++clock_;
      if (op.attributes.is<TmemAttributes>()) touch(TileKernel::tmemNumber(op), start);
      if (plan_.isTcgen05(id)) inFlight_.push_back(id);
      for (const BlockId region : op.regions) visit(region);
      // What a loop carries or leaves in flight is live in all of it.
      touchInFlight(start);
      for (const ValueId result : op.results) {
        if (const int home = plan_.tensorMemory.homeOf(result); home >= 0) touch(home, start);
      }
      while (op.kind == OpKind::AwaitDots && inFlight_.size() > TileKernel::pendingDots(op)) inFlight_.pop_front();
    }
  }

  const Plan& plan_;
  const Function& fn_;
  std::deque<OpId> inFlight_;
  int clock_ = 0;
};

TensorMemoryMap placeBuffers(const TileKernel& tile) {
  const std::vector<TensorBuffer>& buffers = tile.plan.tensorMemory.buffers;
  const std::vector<Interval> lifetimes = TensorLiveness(tile).lifetimes;
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int buffer) { return std::pair(-buffers[buffer].columns(), buffer); });

  TensorMemoryMap map{std::vector<Interval>(buffers.size()), kLeastColumns};
  for (const int buffer : order) {
    const int columns = buffers[buffer].columns();
    Interval place{0, columns};
    const auto isInTheWay = [&](int other) {
      return map.buffers[other].overlaps(place) && lifetimes[other].overlaps(lifetimes[buffer]);
    };
    while (std::ranges::any_of(order, isInTheWay)) place = {place.end, place.end + columns};
    map.buffers[buffer] = place;
    map.columns = std::max(map.columns, static_cast<int>(std::bit_ceil<unsigned>(place.end)));
  }
  return map;
}

}  // namespace

void allocateTensorMemory(TileKernel& tile, const TargetInfo& target) {
  if (!tile.plan.usesTcgen05()) return;
  tile.tensorMemory = placeBuffers(tile);
  const int blocks = std::max(kTensorMemoryColumns / tile.tensorMemory.columns, 1);
  if (target.residentBlocks(tile.consumer.warps, TargetInfo::kRegisterUnit, tile.shared.bytes) > blocks)
    tile.shared.bytes = target.sharedBytesPerBlock(blocks + 1) + kBankRowBytes;
}

}  // namespace despina::gpu
