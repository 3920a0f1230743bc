#include "gpu/tile/printer.h"

#include <algorithm>
#include <array>

#include "gpu/plan/demands.h"
#include "ir/printer.h"
#include "support/format.h"

namespace despina::gpu {

using namespace ir;

namespace {

std::string show(const Layout& layout, const Shape& shape) {
  const auto showBit = [&](uint32_t bit) -> std::string {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (const int weight = position(axisBits(shape, axis), bit); weight >= 0)
        return format("{:c}{}", 'i' + axis, weight);
    }
    return "-";
  };
  return format("registers({}) lanes({}) warps({})", join(layout.registers, " ", showBit),
                join(layout.lanes, " ", showBit), join(layout.warps, " ", showBit));
}

std::string show(const Interval& interval) { return format("bytes {} to {}", interval.begin, interval.end); }

std::string show(const DotPlan& dot) {
  constexpr std::array<std::string_view, 4> kUnits = {"wgmma", "mma", "fma", "tcgen05"};
  const auto place = [&](const DotPlan::Side& side) {
    if (const int buffer = dot.tensorBuffers[DotPlan::operandOf(side)]; buffer >= 0) return format("tmem {}", buffer);
    return side.buffer < 0 ? "registers" : format("buffer {}", side.buffer);
  };
  return format("{}{} of {} by {}", dot.left.ownAxis > dot.right.ownAxis ? "transposed " : "",
                kUnits[static_cast<size_t>(dot.unit)], place(dot.left), place(dot.right));
}

std::string showBuffer(const TileKernel& tile, int number) {
  constexpr std::array<std::string_view, 4> kFeeds = {"TMA", "the producer's threads", "cp.async", "registers"};
  const Buffer& buffer = tile.plan.buffers[number];
  std::string text = format("# buffer {}: {} from {}", number, toString(tile.kernel.fn.type(buffer.value)),
                            kFeeds[static_cast<size_t>(buffer.feed)]);
  if (buffer.ring >= 0) {
    const Ring& ring = tile.plan.rings[buffer.ring];
    text += format(", ring {} of {} slots{}", buffer.ring, ring.slots, ring.isMulticast ? ", multicast" : "");
  }
  if (tile.shared.buffers.contains(number)) text += ", " + show(tile.shared.buffers.at(number));
  return text + "\n";
}

std::string showTensorMemory(const TensorMemoryMap& map) {
  std::string text = map.buffers.empty() ? "" : format("# tensor memory: {} columns\n", map.columns);
  for (size_t i = 0; i < map.buffers.size(); ++i)
    text += format("# tmem {}: columns {} to {}\n", i, map.buffers[i].begin, map.buffers[i].end);
  return text;
}

/// Says what becomes of an operation that does not run where it stands.
std::string showMoved(const TileKernel& tile, OpId id) {
  if (const int buffer = tile.plan.bufferOf(id); buffer >= 0) return format("into buffer {}", buffer);
  for (size_t i = 0; i < tile.groups.size(); ++i) {
    if (std::ranges::count(tile.groups[i].loads, id) > 0) return format("in group {}", i);
  }
  const Function& fn = tile.kernel.fn;
  return fn.type(fn.op(id).result()).isScalar() || fn.op(id).kind == OpKind::Constant ? "" : "rematerialised";
}

std::string commentOnConsumer(const TileKernel& tile, OpId id) {
  if (!tile.consumer.runsInPlace[id]) return showMoved(tile, id);
  const Function& fn = tile.consumer.fn;
  const Op& op = fn.op(id);
  std::vector<std::string> parts;
  if (op.kind == OpKind::Dot) parts.push_back(show(tile.plan.dots.at(id)));
  for (const ValueId result : op.results) {
    if (const int home = tile.plan.tensorMemory.homeOf(result); home >= 0) parts.push_back(format("in tmem {}", home));
  }
  if (op.kind == OpKind::Convert) parts.push_back("to " + show(tile.conversions.at(id).to, fn.shape(op.source())));
  if (tile.tmaStores.stores.contains(id)) parts.emplace_back("by TMA");
  // Element-wise operations keep their operands' layout.
  const bool makesTile = !op.results.empty() && !fn.type(op.result()).isScalar();
  if (makesTile && !isElementwise(op.kind) && info(op.kind).family != Family::Control)
    parts.push_back(show(layoutMade(tile.kernel, tile.plan, tile.layouts, op.result()), fn.shape(op.result())));
  if (tile.shared.scratch.contains(id)) parts.push_back("scratch in " + show(tile.shared.scratch.at(id)));
  return join(parts, ", ");
}

}  // namespace

std::string print(const TileKernel& tile) {
  std::string text;
  for (int buffer = 0; buffer < tile.plan.buffers.size(); ++buffer) text += showBuffer(tile, buffer);
  text += showTensorMemory(tile.tensorMemory);
  if (tile.producer) text += format("# producer, warps: {}\n", tile.producer->warps) + print(tile.producer->fn);
  text += format("# consumer, warps: {}\n", tile.consumer.warps);
  return text + print(tile.consumer.fn, {.comment = [&](OpId id) { return commentOnConsumer(tile, id); }});
}

}  // namespace despina::gpu
