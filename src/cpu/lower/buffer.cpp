#include "cpu/lower/buffer.h"

#include <algorithm>
#include <bit>

#include "cpu/run/frame.h"

namespace despina::cpu {
namespace {

constexpr int64_t kWidestAccess = 16 * kCacheLine;

}  // namespace

Reg Buffer::address(Code& code, const Regs& index) const {
  Reg pointer = base;
  const auto advance = [&](const Reg& count, int64_t stride) {
    if (stride != 0) pointer = code.advance(pointer, count, stride * byteSize(dtype));
  };
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (panelWidth != 0 && axis + 1 == index.size()) {
      advance(code.binary("lshr", index[axis], std::countr_zero(static_cast<uint64_t>(panelWidth))), panelStride);
      advance(code.binary("and", index[axis], panelWidth - 1), 1);
    } else {
      advance(index[axis], strides[axis]);
    }
  }
  return pointer;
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
