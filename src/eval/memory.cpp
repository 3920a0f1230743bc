#include "eval/memory.h"

#include <algorithm>
#include <numeric>

#include "ir/access.h"
#include "ir/compute.h"

namespace despina::eval {
namespace {

using ir::OpKind;

void write(uint64_t address, int size, uint64_t bits) {
  void* place = std::bit_cast<void*>(address);
  // Each size is a constant, so that each copy is one move.
  if (size == 1) std::memcpy(place, &bits, 1);
  if (size == 2) std::memcpy(place, &bits, 2);
  if (size == 4) std::memcpy(place, &bits, 4);
  if (size == 8) std::memcpy(place, &bits, 8);
}

uint64_t update(ir::AtomicKind kind, DType type, uint64_t old, uint64_t operand) {
  constexpr std::array kCombiners = {OpKind::Add, OpKind::Min, OpKind::Max, OpKind::And, OpKind::Or, OpKind::Xor};
  if (kind == ir::AtomicKind::Exchange) return operand;
  return ir::Computation(kCombiners[static_cast<size_t>(kind)], type)(std::array{old, operand});
}

Tile spread(const ir::Function& fn, ir::ValueId value, const ir::Shape& shape, const Tiles& tiles) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  Tile result;
  view(tiles[value], fn.shape(value), shape, axes, result);
  return result;
}

void clearOutside(Tile& mask, const AxisSplit& split, int64_t begin, int64_t end) {
  for (int64_t step = 0; step < split.length; ++step) {
    if (step >= begin && step < end) continue;
    for (int64_t run = 0; run < split.outer; ++run) {
      std::fill_n(mask.begin() + split.position(run, step, 0), split.inner, 0);
    }
  }
}

void keepLive(const Tile& pointers, const Tile& mask, Lanes& lanes) {
  const int64_t count = std::ssize(mask);
  lanes.resize(count);
  Lane* next = lanes.data();
  for (int64_t i = 0; i < count; ++i) {
    *next = {i, pointers[i]};
    next += mask[i];
  }
  lanes.resize(next - lanes.data());
}

}  // namespace

void findLiveLanes(const ir::Function& fn, const ir::Op& op, const Tiles& tiles, Lanes& lanes) {
  const ir::Access access = ir::Access::of(op);
  const ir::Type& type = fn.type(access.value);
  if (access.box.empty() && fn.shape(access.pointer) == type.shape && fn.shape(access.mask) == type.shape) {
    return keepLive(tiles[access.pointer], tiles[access.mask], lanes);
  }
  Tile pointers = spread(fn, access.pointer, type.shape, tiles);
  Tile mask = spread(fn, access.mask, type.shape, tiles);
  const auto scalar = [&](ir::ValueId value) { return static_cast<int64_t>(tiles[value][0]); };
  std::vector<int64_t> strides(type.shape.size());
  for (int axis = 0; axis < access.box.size(); ++axis) {
    strides[axis] = scalar(access.box[axis].stride);
    clearOutside(mask, {type.shape, axis}, scalar(access.box[axis].begin), scalar(access.box[axis].end));
  }
  const std::vector<int64_t> offsets = stridedPositions(type.shape, strides);
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] += static_cast<uint64_t>(offsets[i]) * byteSize(type.dtype);
  keepLive(pointers, mask, lanes);
}

bool access(const ir::Function& fn, const ir::Op& op, const Lanes& lanes, Tiles& tiles) {
  const DType type = fn.dtype(op.operands[2]);
  const int size = byteSize(type);
  const Tile& values = tiles[op.operands[2]];
  if (op.kind == OpKind::Store) {
    for (const Lane& lane : lanes) write(lane.address, size, values[lane.position]);
    return !lanes.empty();
  }
  Tile& result = tiles[op.result()];
  if (op.kind == OpKind::Load) {
    if (lanes.size() < values.size() || result.empty()) result = values;
    for (const auto& [position, address] : lanes) result[position] = readElement(address, size);
    return false;
  }
  bool changes = false;
  result.assign(values.size(), 0);
  for (const auto& [position, address] : lanes) {
    const uint64_t old = result[position] = readElement(address, size);
    if (op.kind == OpKind::Atomic) {
      write(address, size, update(op.atomic().kind, type, old, values[position]));
    } else if (old == tiles[op.operands[3]][position]) {
      write(address, size, values[position]);
    }
    changes |= readElement(address, size) != old;
  }
  return changes;
}

}  // namespace despina::eval
