#include "eval/combine.h"

#include "ir/compute.h"
#include "support/format.h"

namespace despina::eval {
namespace {

/// Pairs of positions in the operands of a `reduce` or `scan`.
struct Pairs {
  std::vector<int64_t> left;
  std::vector<int64_t> right;

  /// Pairs two steps along the axis, in every run.
  void add(const AxisSplit& split, int64_t leftStep, int64_t rightStep) {
    for (int64_t run = 0; run < split.outer; ++run) {
      for (int64_t element = 0; element < split.inner; ++element) {
        left.push_back(split.position(run, leftStep, element));
        right.push_back(split.position(run, rightStep, element));
      }
    }
  }
};

Tile pick(const Tile& tile, const std::vector<int64_t>& positions) {
  Tile picked(positions.size());
  for (size_t i = 0; i < picked.size(); ++i) picked[i] = tile[positions[i]];
  return picked;
}

/// Runs the region on all the pairs at once, and puts the outcomes at `targets`. It works in the results' tiles.
void combine(const ir::Function& fn, const ir::Op& op, const Pairs& pairs, const std::vector<int64_t>& targets,
             Tiles& tiles) {
  const ir::Block& region = fn.block(op.regions[0]);
  const size_t count = op.results.size();
  for (size_t i = 0; i < count; ++i) {
    tiles[region.arguments[i]] = pick(tiles[op.results[i]], pairs.left);
    tiles[region.arguments[count + i]] = pick(tiles[op.results[i]], pairs.right);
  }
  for (const ir::OpId id : region.ops) {
    const ir::Op& inner = fn.op(id);
    if (inner.kind == ir::OpKind::Constant) tiles[inner.result()].assign(targets.size(), inner.attributes.bits);
    if (isElementwise(inner.kind)) computeElements(fn, inner, tiles);
  }
  for (size_t i = 0; i < count; ++i) {
    const Tile& outcome = tiles[fn.yielded(op.regions[0])[i]];
    Tile& result = tiles[op.results[i]];
    for (size_t n = 0; n < targets.size(); ++n) result[targets[n]] = outcome[n];
  }
}

AxisSplit startFromOperands(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  for (size_t i = 0; i < op.results.size(); ++i) tiles[op.results[i]] = tiles[op.operands[i]];
  return {fn.shape(op.operands[0]), op.attributes.axis};
}

}  // namespace

void computeElements(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const std::optional<ir::Computation> compute = ir::Computation::of(fn, op);
  if (!compute) {
    throw Error(
        fn.diagnose(op.location, "unsupported", format("'{}' is not available on the CPU", op.attributes.text)));
  }
  const size_t count = op.operands.size();
  std::array<const uint64_t*, ir::MathCall::kMaxOperands> sources{};
  std::array<uint64_t, ir::MathCall::kMaxOperands> operands{};
  for (size_t n = 0; n < count; ++n) sources[n] = tiles[op.operands[n]].data();
  Tile& result = tiles[op.result()];
  result.resize(tiles[op.operands[0]].size());
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t n = 0; n < count; ++n) operands[n] = sources[n][i];
    result[i] = (*compute)({operands.data(), count});
  }
}

void reduce(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const AxisSplit split = startFromOperands(fn, op, tiles);
  for (int64_t distance = 1; distance < split.length; distance *= 2) {
    Pairs pairs;
    for (int64_t step = 0; step + distance < split.length; step += 2 * distance)
      pairs.add(split, step, step + distance);
    combine(fn, op, pairs, pairs.left, tiles);
  }
  Pairs firsts;
  firsts.add(split, 0, 0);
  for (const ir::ValueId result : op.results) tiles[result] = pick(tiles[result], firsts.left);
}

void scan(const ir::Function& fn, const ir::Op& op, Tiles& tiles) {
  const AxisSplit split = startFromOperands(fn, op, tiles);
  const auto place = [&](int64_t step) { return op.attributes.reverse ? split.length - 1 - step : step; };
  for (int64_t distance = 1; distance < split.length; distance *= 2) {
    Pairs pairs;
    for (int64_t step = distance; step < split.length; ++step) pairs.add(split, place(step - distance), place(step));
    combine(fn, op, pairs, pairs.right, tiles);
  }
}

}  // namespace despina::eval
