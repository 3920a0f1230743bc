#include "tensor_map.h"

#include "fault.h"
#include "global_memory.h"

namespace sim {

Type TensorMap::type() const {
  using enum Kind;
  static constexpr Type kTypes[] = {{Unsigned, 8}, {Unsigned, 16}, {Unsigned, 32}, {Signed, 32}, {Unsigned, 64},
                                    {Signed, 64},  {F16, 16},      {F32, 32},      {F64, 64},    {BF16, 16},
                                    {F32, 32},     {TF32, 32},     {TF32, 32}};
  if (elementType >= std::size(kTypes)) fail("tensor map: unknown element type %d", elementType);
  return kTypes[elementType];
}

uint32_t TensorMap::boxBytes() const {
  uint32_t bytes = type().bytes();
  for (int axis = 0; axis <= lastAxis; ++axis) bytes *= box[axis];
  return bytes;
}

void TensorMap::validate() const {
  if (lastAxis >= 5) fail("tensor map: the rank must be from 1 to 5");
  if (base == 0 || base % 16 != 0) fail("tensor map: the base 0x%lx must be a non-null multiple of 16", base);
  if (interleave != 0) fail("tensor map: interleaved layouts are not simulated");
  if (swizzle > 3) fail("tensor map: unknown swizzle %d", swizzle);
  if (fillsWithNan != 0 && !type().isFloat()) fail("tensor map: only floats can be filled with NaN");
  for (int axis = 0; axis <= lastAxis; ++axis) {
    if (box[axis] == 0 || box[axis] > 256) fail("tensor map: a box side of %u is not from 1 to 256", box[axis]);
    if (elementStrides[axis] != 1) fail("tensor map: element strides other than 1 are not simulated");
    if (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0)) {
      fail("tensor map: the stride %lu must be a multiple of 16 below 2^40", strides[axis - 1]);
    }
  }
  const uint32_t rowBytes = box[0] * type().bytes();
  if (rowBytes % 16 != 0) fail("tensor map: the box's rows of %u bytes must be a multiple of 16", rowBytes);
  if (swizzle != 0 && rowBytes > 16U << swizzle) fail("tensor map: rows of %u bytes exceed the swizzle", rowBytes);
  if (boxBytes() > 228 * 1024) fail("tensor map: a box of %u bytes exceeds shared memory", boxBytes());
}

std::vector<BoxElement> boxElements(const TensorMap& map, const std::array<int32_t, 5>& corner, uint32_t shared) {
  const uint32_t size = map.type().bytes();
  const uint32_t width = 16U << map.swizzle;
  if (map.swizzle != 0 && map.box[0] * size != width) fail("rows narrower than their swizzle are not simulated");
  if (int64_t{corner[0]} * size % 16 != 0) fail("the inner coordinate %d is not aligned to 16 bytes", corner[0]);

  std::vector<BoxElement> elements(map.boxBytes() / size);
  for (uint32_t row = 0; row < elements.size() / map.box[0]; ++row) {
    uint64_t rowStart = map.base;
    bool inside = true;
    for (uint32_t axis = 1, rest = row; axis <= map.lastAxis; rest /= map.box[axis++]) {
      const int64_t index = int64_t{corner[axis]} + (rest % map.box[axis]);
      inside = inside && index >= 0 && index <= map.lastIndices[axis];
      rowStart += index * map.strides[axis - 1];
    }
    for (uint32_t column = 0; column < map.box[0]; ++column) {
      const int64_t index = int64_t{corner[0]} + column;
      const uint32_t position = (row * map.box[0]) + column;
      elements[position].shared = swizzled(shared + (position * size), width);
      if (!inside || index < 0 || index > map.lastIndices[0]) continue;
      elements[position].global = rowStart + (index * size);
      globalBytes(elements[position].global, size);
    }
  }
  return elements;
}

}  // namespace sim
