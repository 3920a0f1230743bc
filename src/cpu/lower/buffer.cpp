#include "cpu/lower/buffer.h"

#include <algorithm>

#include "cpu/run/frame.h"

namespace despina::cpu {
namespace {

constexpr int64_t kWidestAccess = 16 * kCacheLine;

}  // namespace

Reg Buffer::address(Code& code, const Regs& index) const {
  Reg pointer = base;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (strides[axis] != 0) pointer = code.advance(pointer, index[axis], strides[axis] * byteSize(dtype));
  }
  return pointer;
}

Buffer Buffer::startingAt(Code& code, const Regs& index) const {
  Regs back;
  for (const Reg& each : index) back.push_back(code.subtract(0, each));
  return {address(code, back), dtype, strides};
}

std::vector<int64_t> denseStrides(const ir::Shape& shape, int innermost) {
  std::vector<int64_t> strides(shape.size(), 1);
  int64_t stride = innermost < 0 ? 1 : shape[innermost];
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    if (axis == innermost) continue;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

int64_t Arena::allocate(int64_t bytes, int now, int lastUse) {
  std::erase_if(tenants_, [&](const Tenant& tenant) { return tenant.lastUse < now; });
  bytes = (bytes + kCacheLine - 1) & -kCacheLine;
  int64_t begin = 0;
  auto next = tenants_.begin();
  for (; next != tenants_.end() && next->begin < begin + bytes; ++next) begin = next->end;
  tenants_.insert(next, {begin, begin + bytes, std::max(now, lastUse)});
  highWater_ = std::max(highWater_, begin + bytes);
  return begin;
}

int64_t Arena::size() const { return highWater_ + kWidestAccess; }

}  // namespace despina::cpu
