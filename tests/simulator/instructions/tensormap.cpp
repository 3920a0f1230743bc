// Tensor maps that a kernel builds or changes itself.

#include <cstring>

#include "block.h"
#include "fault.h"
#include "global_memory.h"
#include "tensor_map.h"

namespace sim {
namespace {

enum class Field : uint8_t { Base, Rank, Box, Extent, Stride, ElementStride, ElementType, Interleave, Swizzle, Fill };

void setField(TensorMap& map, Field field, size_t axis, uint64_t value) {
  // PTX numbers the float types differently from the driver.
  constexpr std::array<uint8_t, 13> kDriverTypes{0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9, 11, 12};
  switch (field) {
    case Field::Base: map.base = value; break;
    case Field::Rank: map.lastAxis = value; break;
    case Field::Box: map.box.at(axis) = value; break;
    case Field::Extent: map.lastIndices.at(axis) = value - 1; break;
    case Field::Stride: map.strides.at(axis) = value; break;
    case Field::ElementStride: map.elementStrides.at(axis) = value; break;
    case Field::ElementType: map.elementType = kDriverTypes.at(value); break;
    case Field::Interleave: map.interleave = value; break;
    case Field::Swizzle: map.swizzle = value; break;
    case Field::Fill: map.fillsWithNan = value; break;
  }
}

Action replaceField(Decoder& d) {
  const int field = d.takeOneOf({"global_address", "rank", "box_dim", "global_dim", "global_stride", "element_stride",
                                 "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"});
  d.ignore({"replace", "tile", "b1024", "b32", "b64"});
  const Address address = d.address(0, d.takeSpace());
  const size_t axis = d.operandCount() == 3 ? d.immediate(1) : 0;
  return [=, value = d.source(d.operandCount() - 1)](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const Location where = warp.locate(address, lane);
      checkAlignment(where.address, where.space == Space::Shared ? 128 : 64);
      TensorMap map{};
      std::memcpy(&map, warp.read(where, sizeof map, lane), sizeof map);
      setField(map, static_cast<Field>(field), axis, warp[value][lane]);
      warp.write(where, &map, sizeof map, lane);
    }
  };
}

Action tensormap(Decoder& d) {
  if (!d.take("cp_fenceproxy")) return replaceField(d);
  d.ignoreOrdering();
  d.ignore({"global", "shared::cta", "tensormap::generic", "sync", "aligned"});
  return [to = d.address(0, Space::Global), from = d.address(1, Space::Shared)](Warp& warp, Mask active) {
    if (!warp.converge(active)) return;
    checkAlignment(warp.locate(to, 0).address, 128);
    warp.write(warp.locate(to, 0), warp.read(warp.locate(from, 0), 128, 0), 128, 0);
  };
}

}  // namespace

DecoderTable tensorMapInstructions() { return {{"tensormap", tensormap}}; }

}  // namespace sim
