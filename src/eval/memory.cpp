#include "eval/memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "ir/access.h"
#include "ir/compute.h"

namespace despina::eval {
namespace {

using ir::OpKind;

static_assert(std::endian::native == std::endian::little, "an element is the first bytes of its bit pattern");

void write(uint64_t address, DType type, uint64_t bits) {
  std::memcpy(std::bit_cast<void*>(address), &bits, byteSize(type));
}

uint64_t update(ir::AtomicKind kind, DType type, uint64_t old, uint64_t operand) {
  constexpr std::array kCombiners = {OpKind::Add, OpKind::Min, OpKind::Max, OpKind::And, OpKind::Or, OpKind::Xor};
  if (kind == ir::AtomicKind::Exchange) return operand;
  return ir::Computation(kCombiners[static_cast<size_t>(kind)], type)(std::array{old, operand});
}

Tile spread(const ir::Function& fn, ir::ValueId value, const ir::Shape& shape, const Tiles& tiles) {
  if (fn.shape(value) == shape) return tiles[value];
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return view(tiles[value], fn.shape(value), shape, axes);
}

void clearOutside(Tile& mask, const AxisSplit& split, int64_t begin, int64_t end) {
  for (int64_t step = 0; step < split.length; ++step) {
    if (step >= begin && step < end) continue;
    for (int64_t run = 0; run < split.outer; ++run) {
      std::fill_n(mask.begin() + split.position(run, step, 0), split.inner, 0);
    }
  }
}

}  // namespace

uint64_t readElement(uint64_t address, DType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, std::bit_cast<const void*>(address), byteSize(type));
  return bits;
}

std::vector<Lane> liveLanes(const ir::Function& fn, const ir::Op& op, const Tiles& tiles) {
  const ir::Access access = ir::Access::of(op);
  const ir::Type& type = fn.type(access.value);
  const Tile pointers = spread(fn, access.pointer, type.shape, tiles);
  Tile mask = spread(fn, access.mask, type.shape, tiles);
  const auto scalar = [&](ir::ValueId value) { return static_cast<int64_t>(tiles[value][0]); };
  std::vector<int64_t> strides(type.shape.size());
  for (int axis = 0; axis < access.box.size(); ++axis) {
    strides[axis] = scalar(access.box[axis].stride);
    clearOutside(mask, {type.shape, axis}, scalar(access.box[axis].begin), scalar(access.box[axis].end));
  }
  const std::vector<int64_t> offsets = stridedPositions(type.shape, strides);
  std::vector<Lane> lanes;
  lanes.reserve(mask.size());
  for (int64_t i = 0; i < mask.size(); ++i) {
    if (mask[i] != 0) lanes.push_back({i, pointers[i] + static_cast<uint64_t>(offsets[i]) * byteSize(type.dtype)});
  }
  return lanes;
}

void access(const ir::Function& fn, const ir::Op& op, const std::vector<Lane>& lanes, Tiles& tiles) {
  const DType type = fn.dtype(op.operands[2]);
  const Tile& values = tiles[op.operands[2]];
  if (op.kind == OpKind::Store) {
    for (const Lane& lane : lanes) write(lane.address, type, values[lane.position]);
    return;
  }
  Tile& result = tiles[op.result()] = op.kind == OpKind::Load ? values : Tile(values.size());
  for (const auto& [position, address] : lanes) {
    const uint64_t old = result[position] = readElement(address, type);
    if (op.kind == OpKind::Atomic) {
      write(address, type, update(op.attributes.atomic, type, old, values[position]));
    } else if (op.kind == OpKind::CompareSwap && old == tiles[op.operands[3]][position]) {
      write(address, type, values[position]);
    }
  }
}

}  // namespace despina::eval
