#include "eval/combine.h"

#include "ir/compute.h"
#include "support/format.h"

namespace despina::eval {
namespace {

/// `count` steps along the axis of a `reduce` or `scan`, in every run: `first`, and then each `apart` from the last.
struct Steps {
  int64_t first;
  int64_t apart;
  int64_t count;

  /// Calls `visit` with the position of each element, and its number among them all.
  template <typename Visit>
  void forEach(const AxisSplit split, Visit visit) const {
    const auto [start, stride, total] = *this;
    int64_t number = 0;
    for (int64_t run = 0; run < split.outer; ++run) {
      for (int64_t element = 0; element < split.inner; ++element) {
        for (int64_t i = 0; i < total; ++i) visit(split.position(run, start + i * stride, element), number++);
      }
    }
  }
};

void pick(const Tile& tile, const AxisSplit& split, const Steps& steps, Tile& picked) {
  picked.resize(split.outer * split.inner * steps.count);
  steps.forEach(split, [&](int64_t position, int64_t number) { picked[number] = tile[position]; });
}

/// Runs the region on all the pairs in its arguments at once.
void runRegion(const ir::Function& fn, const ir::Block& region, Tiles& tiles) {
  const size_t pairs = tiles[region.arguments[0]].size();
  for (const ir::OpId id : region.ops) {
    const ir::Op& inner = fn.op(id);
    if (inner.kind == ir::OpKind::Constant) tiles[inner.result()].assign(pairs, inner.bits());
    if (isElementwise(inner.kind)) computeElements(fn, inner, tiles);
  }
}

/// Combines `left` with `right`, and puts the outcomes at `targets`. It works in the results' tiles.
void combine(const ir::Function& fn, const ir::Op& op, const AxisSplit& split, const Steps& left, const Steps& right,
             const Steps& targets, Tiles& tiles) {
  const ir::Block& region = fn.block(op.regions[0]);
  const size_t count = op.results.size();
  for (size_t i = 0; i < count; ++i) {
    pick(tiles[op.results[i]], split, left, tiles[region.arguments[i]]);
    pick(tiles[op.results[i]], split, right, tiles[region.arguments[count + i]]);
  }
  runRegion(fn, region, tiles);
  for (size_t i = 0; i < count; ++i) {
    const Tile& outcome = tiles[fn.yielded(op.regions[0])[i]];
    Tile& result = tiles[op.results[i]];
    targets.forEach(split, [&](int64_t position, int64_t number) { result[position] = outcome[number]; });
  }
}

/// Combines neighbours in memory, which leaves the results' tiles half as long.
void halve(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const ir::Block& region = fn.block(op.regions[0]);
  const size_t count = op.results.size();
  for (size_t i = 0; i < 2 * count; ++i)
    everyOther(tiles[op.results[i % count]], i / count, tiles[region.arguments[i]]);
  runRegion(fn, region, tiles);
  for (size_t i = 0; i < count; ++i) tiles[op.results[i]] = tiles[fn.yielded(op.regions[0])[i]];
}

AxisSplit startFromOperands(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  for (size_t i = 0; i < op.results.size(); ++i) tiles[op.results[i]] = tiles[op.operands[i]];
  return {fn.shape(op.operands[0]), op.axis()};
}

}  // namespace

void computeElements(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const std::optional<ir::Computation> compute = ir::Computation::of(fn, op);
  if (!compute) {
    throw Error(fn.diagnose(op.location, "unsupported", format("'{}' is not available on the CPU", op.math().text)));
  }
  std::array<const uint64_t*, ir::MathCall::kMaxOperands> sources{};
  for (size_t n = 0; n < op.operands.size(); ++n) sources[n] = tiles[op.operands[n]].data();
  Tile& result = tiles[op.result()];
  result.resize(tiles[op.operands[0]].size());
  compute->applyToAll({sources.data(), op.operands.size()}, result);
}

void reduce(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  AxisSplit split = startFromOperands(fn, op, tiles);
  // The same pairs as below, sooner.
  for (; split.inner == 1 && split.length % 2 == 0; split.length /= 2) halve(fn, op, tiles);
  for (int64_t distance = 1; distance < split.length; distance *= 2) {
    const Steps left{0, 2 * distance, (split.length + distance - 1) / (2 * distance)};
    combine(fn, op, split, left, {distance, left.apart, left.count}, left, tiles);
  }
  for (const ir::ValueId result : op.results) {
    Tile firsts;
    pick(tiles[result], split, {0, 1, 1}, firsts);
    tiles[result] = firsts;
  }
}

void scan(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const AxisSplit split = startFromOperands(fn, op, tiles);
  const auto steps = [&](int64_t first, int64_t apart, int64_t count) {
    return op.isReversed() ? Steps{split.length - 1 - first, -apart, count} : Steps{first, apart, count};
  };
  const auto joinEarlier = [&](int64_t first, int64_t distance) {
    if (first >= split.length) return;
    const int64_t count = (split.length - 1 - first) / (2 * distance) + 1;
    const Steps later = steps(first, 2 * distance, count);
    combine(fn, op, split, steps(first - distance, 2 * distance, count), later, later, tiles);
  };
  int64_t distance = 1;
  for (; 2 * distance <= split.length; distance *= 2) joinEarlier(2 * distance - 1, distance);
  while ((distance /= 2) > 0) joinEarlier(3 * distance - 1, distance);
}

void histogram(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  Tile& counts = tiles[op.result()];
  counts.assign(fn.type(op.result()).elementCount(), 0);
  for (const uint64_t bin : tiles[op.source()]) {
    if (bin < counts.size()) ++counts[bin];
  }
}

}  // namespace despina::eval
