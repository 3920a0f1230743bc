#include "gpu/plan/layout_search.h"

#include <algorithm>
#include <ranges>

#include "gpu/plan/layout_cost.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The search is linear in the kernel's length for each region, so only the hottest are searched.
constexpr size_t kMostRegions = 4;
/// The model is rough, and knows nothing of DRAM, so a small gain is no reason to leave the coalesced layout.
constexpr int kLeastGainPercent = 8;

/// The tiles of one shape in one block and those within it, which are to have one layout.
struct Region {
  Values tiles;
  /// The axis along which accesses of that shape, if any, are contiguous.
  int innerAxis = 0;
  double work = 0;
};

Region regionOf(const AnalyzedKernel& kernel, const Layouts& layouts, BlockId block) {
  const Function& fn = kernel.fn;
  Region region{fn.block(block).arguments};
  fn.walk(block, [&](OpId id) { std::ranges::copy(fn.op(id).results, std::back_inserter(region.tiles)); });
  const auto isLong = [](int64_t size) { return size > 1; };
  std::erase_if(region.tiles, [&](ValueId tile) { return fn.type(tile).isScalar() || layouts.isRematerialized[tile]; });
  if (region.tiles.empty()) return {};
  const Shape shape =
      fn.shape(std::ranges::max(region.tiles, {}, [&](ValueId tile) { return fn.type(tile).elementCount(); }));
  if (std::ranges::count_if(shape, isLong) < 2) return {};
  std::erase_if(region.tiles, [&](ValueId tile) { return fn.shape(tile) != shape; });

  region.innerAxis = static_cast<int>(shape.size()) - 1;
  for (const OpId access : kernel.accesses | std::views::reverse) {
    if (fn.shape(fn.op(access).value()) == shape && kernel.patternOf(access).innerAxis >= 0)
      region.innerAxis = kernel.patternOf(access).innerAxis;
  }
  for (const ValueId tile : region.tiles)
    region.work += frequencyOf(kernel, kernel.structure.blockOf(tile)) * static_cast<double>(elementCount(shape));
  return region;
}

std::vector<Region> findRegions(const AnalyzedKernel& kernel, const Layouts& layouts) {
  std::vector<Region> regions;
  if (kernel.dots.empty()) regions.push_back(regionOf(kernel, layouts, Function::body()));
  kernel.fn.walk(Function::body(), [&](OpId id) {
    const Op& op = kernel.fn.op(id);
    if (isLoop(op.kind) && !kernel.hasDotWithin(id)) regions.push_back(regionOf(kernel, layouts, op.regions.back()));
  });
  std::erase_if(regions, [](const Region& region) { return region.tiles.empty(); });
  std::ranges::sort(regions, std::greater(), &Region::work);
  regions.resize(std::min(regions.size(), kMostRegions));
  return regions;
}

/// Each thread has a vector along the inner axis, some lanes continue that row and the rest take other rows, and the
/// warps take either rows or columns first.
std::vector<Layout> blockedLayouts(const Shape& shape, int innerAxis, ThreadShape threads) {
  const Bits inner = axisBits(shape, innerAxis);
  Bits outer;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis != innerAxis) outer = outer + axisBits(shape, axis);
  }
  const int laneBits = log2(threads.lanes);
  const int spareBits = std::max(static_cast<int>(inner.size() + outer.size()) - log2(threads.count()), 0);
  std::vector<Layout> layouts;
  for (const int wanted : {3, 2}) {
    const int vectorBits = std::min({wanted, spareBits, static_cast<int>(inner.size())});
    for (int rowLanes = 0; rowLanes <= std::min<int>(laneBits, static_cast<int>(outer.size())); ++rowLanes) {
      const int near = vectorBits + laneBits - rowLanes;
      if (near > inner.size()) continue;
      const Bits inWarp = Bits(inner.begin(), inner.begin() + near) + Bits(outer.begin(), outer.begin() + rowLanes);
      const Bits columns(inner.begin() + near, inner.end());
      const Bits rows(outer.begin() + rowLanes, outer.end());
      for (const Bits& rest : {rows + columns, columns + rows}) {
        const Layout layout = Layout::blocked(inWarp + rest, 1 << vectorBits, threads);
        if (std::ranges::none_of(layouts, [&](const Layout& other) { return other.hasSameThreads(layout); }))
          layouts.push_back(layout);
      }
    }
  }
  return layouts;
}

/// Loads in loops that are broadcast, and of which each thread would therefore fetch many elements.
std::vector<OpId> findRepeatedLoads(const AnalyzedKernel& kernel, const Layouts& layouts) {
  constexpr int kManyInstructions = 8;
  std::vector<OpId> loads;
  for (const auto& [id, layout] : layouts.accesses) {
    if (kernel.fn.op(id).kind != OpKind::Load || !layout.hasCopies() || !kernel.repeatsInProgram(id)) continue;
    if (kernel.patternOf(id).instructionsIn(layout) >= kManyInstructions && loads.size() < kMostRegions)
      loads.push_back(id);
  }
  return loads;
}

class Search {
 public:
  Search(const AnalyzedKernel& kernel, const Plan& plan)
      : kernel_(kernel), plan_(plan), best_(propagateLayouts(kernel, plan)) {}

  Layouts run() {
    const ThreadShape threads = plan_.strategy.threads();
    for (const Region& region : findRegions(kernel_, best_)) {
      tryLayouts(region.tiles, blockedLayouts(kernel_.fn.shape(region.tiles[0]), region.innerAxis, threads));
    }
    for (const OpId load : findRepeatedLoads(kernel_, best_)) {
      tryLayouts(kernel_.fn.op(load).results, {kernel_.patternOf(load).coalesced(threads)});
    }
    return std::move(best_);
  }

 private:
  /// Anchors the tiles in whichever of the layouts costs least, unless none is clearly better than leaving them.
  void tryLayouts(const Values& tiles, const std::vector<Layout>& layouts) {
    double toBeat = estimateCost(kernel_, plan_, best_) * (100 - kLeastGainPercent) / 100;
    Anchors anchors = anchors_;
    for (const Layout& layout : layouts) {
      for (const ValueId tile : tiles) anchors[tile] = layout;
      Layouts candidate = propagateLayouts(kernel_, plan_, anchors);
      if (const double cost = estimateCost(kernel_, plan_, candidate); cost < toBeat) {
        toBeat = cost;
        best_ = std::move(candidate);
        anchors_ = anchors;
      }
    }
  }

  const AnalyzedKernel& kernel_;
  const Plan& plan_;
  Layouts best_;
  Anchors anchors_;
};

}  // namespace

Layouts chooseLayouts(const AnalyzedKernel& kernel, const Plan& plan) { return Search(kernel, plan).run(); }

}  // namespace despina::gpu
