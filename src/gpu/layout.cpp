#include "gpu/layout.h"

#include <algorithm>
#include <numeric>

namespace despina::gpu {

uint32_t combine(const Bits& bits, uint32_t input) {
  uint32_t result = 0;
  for (; input != 0; input &= input - 1) result ^= bits[std::countr_zero(input)];
  return result;
}

uint32_t span(const Bits& bits) {
  uint32_t all = 0;
  for (const uint32_t bit : bits) all |= bit;
  return all;
}

int position(const Bits& bits, uint32_t bit) {
  const auto found = std::find(bits.begin(), bits.end(), bit);
  return found == bits.end() ? -1 : static_cast<int>(found - bits.begin());
}

Bits operator+(Bits left, const Bits& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

namespace {

int axisShift(const ir::Shape& shape, int axis) {
  int shift = 0;
  for (size_t later = axis + 1; later < shape.size(); ++later) shift += log2(shape[later]);
  return shift;
}

}  // namespace

Bits axisBits(const ir::Shape& shape, int axis) {
  Bits bits;
  for (int i = 0; i < log2(shape[axis]); ++i) bits.push_back(1U << (axisShift(shape, axis) + i));
  return bits;
}

int coordinate(const ir::Shape& shape, int axis, uint32_t index) {
  return static_cast<int>((index >> axisShift(shape, axis)) & (shape[axis] - 1));
}

Bits IndexMap::operator()(Bits indices) const {
  for (uint32_t& index : indices) index = (*this)(index);
  return indices;
}

IndexMap IndexMap::ofView(const ir::Shape& result, const ir::Shape& operand, const std::vector<int>& axes) {
  IndexMap map{Bits(log2(ir::elementCount(result)))};
  for (int axis = 0; axis < axes.size(); ++axis) {
    const Bits from = axisBits(result, axes[axis]);
    const Bits to = axisBits(operand, axis);
    for (size_t i = 0; i < to.size(); ++i) map.bits[log2(from[i])] = to[i];
  }
  return map;
}

IndexMap IndexMap::ofBroadcast(const ir::Shape& result, const ir::Shape& operand) {
  std::vector<int> axes(operand.size());
  std::iota(axes.begin(), axes.end(), 0);
  return ofView(result, operand, axes);
}

IndexMap IndexMap::ofReduction(const ir::Shape& shape, int axis) {
  ir::Shape rest = shape;
  rest[axis] = 1;
  return ofBroadcast(shape, rest);
}

IndexMap IndexMap::inverse() const {
  IndexMap result{Bits(bits.size())};
  for (size_t i = 0; i < bits.size(); ++i) result.bits[log2(bits[i])] = 1U << i;
  return result;
}

Layout Layout::blocked(const Bits& order, int vector, ThreadShape threads) {
  Layout layout = scalar(threads);
  auto next = order.begin();
  for (int i = 0; i < log2(vector) && next != order.end(); ++i) layout.registers.push_back(*next++);
  for (Bits* bits : {&layout.lanes, &layout.warps}) {
    for (uint32_t& bit : *bits) bit = next == order.end() ? 0 : *next++;
  }
  layout.registers.insert(layout.registers.end(), next, order.end());
  return layout;
}

int Layout::registerAt(uint32_t index) const {
  int reg = 0;
  for (size_t i = 0; i < registers.size(); ++i) reg |= (index & registers[i]) != 0 ? 1 << i : 0;
  return reg;
}

Layout Layout::through(const IndexMap& map) const {
  Layout image{map(registers), map(lanes), map(warps)};
  std::erase(image.registers, 0);
  return image;
}

Layout Layout::leading(const Bits& first) const { return {first + without(span(first)).registers, lanes, warps}; }

Layout Layout::without(uint32_t mask) const {
  Layout part = *this;
  std::erase_if(part.registers, [mask](uint32_t bit) { return (bit & mask) != 0; });
  return part;
}

int Panels::rowBytes() const { return static_cast<int>(std::min<int64_t>(shape[innerAxis] * elementBytes, 128)); }

IndexMap Panels::plainOffsets() const {
  const Bits inner = Layout{axisBits(shape, innerAxis)}.leading(vector).registers;
  const auto panelStart = inner.begin() + log2(rowBytes() / elementBytes);
  Bits order(inner.begin(), panelStart);
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis != innerAxis) order = order + axisBits(shape, axis);
  }
  order.insert(order.end(), panelStart, inner.end());
  IndexMap map = IndexMap{order}.inverse();
  for (uint32_t& offset : map.bits) offset *= elementBytes;
  return map;
}

IndexMap Panels::offsets() const {
  // The hardware XORs address bits 7 to 9 into bits 4 to 6, as far as a row reaches.
  const uint32_t chunkBits = (rowBytes() - 1) & ~(kVectorBytes - 1);
  IndexMap map = plainOffsets();
  for (uint32_t& offset : map.bits)
    offset ^=
        isWrittenAcross ? (offset >> 3 ^ offset >> 6) & (kBankRowBytes - kVectorBytes) : (offset >> 3) & chunkBits;
  return map;
}

}  // namespace despina::gpu
