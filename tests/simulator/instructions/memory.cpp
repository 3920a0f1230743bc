// Loads, stores and atomics.

#include <cstring>

#include "combine.h"
#include "fault.h"
#include "warp.h"

namespace sim {
namespace {

constexpr size_t kWidestAccess = 16;

/// What the memory instructions have in common.
struct Transfer {
  Type type;
  Address address;
  uint32_t size;
  bool strong;  ///< meant to be seen by other threads, which may be spinning on it

  Location locate(Warp& warp, int lane) const {
    const Location location = warp.locate(address, lane);
    checkAlignment(location.address, size);
    return location;
  }

  uint64_t element(const std::byte* bytes, size_t index) const {
    uint64_t value = 0;
    std::memcpy(&value, bytes + (index * type.bytes()), type.bytes());
    return extend(value, type);
  }

  void setElement(std::byte* bytes, size_t index, uint64_t value) const {
    std::memcpy(bytes + (index * type.bytes()), &value, type.bytes());
  }
};

Transfer takeTransfer(Decoder& d, size_t addressIndex, size_t valueIndex) {
  const bool strong = d.takeOneOf({"volatile", "relaxed", "acquire", "release", "cv"}) >= 0;
  d.ignoreOrdering();
  d.ignoreCacheHints();
  const Type type = d.takeType();
  const size_t length = d.takeVectorLength();
  if (length != std::max<size_t>(1, d.operand(valueIndex).items.size())) fail("expected %zu registers", length);
  if (length * type.bytes() > kWidestAccess) fail("an access is at most %zu bytes wide", kWidestAccess);
  return {type, d.address(addressIndex, d.takeSpace()), static_cast<uint32_t>(length * type.bytes()), strong};
}

Action load(Decoder& d) {
  const Transfer transfer = takeTransfer(d, 1, 0);
  return [transfer, targets = d.targets(d.operand(0))](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const std::byte* bytes = warp.read(transfer.locate(warp, lane), transfer.size, lane, transfer.strong);
      for (size_t i = 0; i < targets.size(); ++i) warp[targets[i]][lane] = transfer.element(bytes, i);
    }
    if (transfer.strong) warp.yield();
  };
}

Action store(Decoder& d) {
  const Transfer transfer = takeTransfer(d, 0, 1);
  return [transfer, values = d.sources(d.operand(1), transfer.type)](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      std::byte bytes[kWidestAccess];
      for (size_t i = 0; i < values.size(); ++i) transfer.setElement(bytes, i, warp[values[i]][lane]);
      warp.write(transfer.locate(warp, lane), bytes, transfer.size, lane, transfer.strong);
    }
  };
}

Action atomic(Decoder& d) {
  const bool returns = d.opcode() == "atom";
  const size_t first = returns ? 1 : 0;
  const bool compares = d.take("cas");
  const Combine operation = compares ? Combine::Exchange : takeCombine(d);
  d.take("noftz");
  const Transfer transfer = takeTransfer(d, first, first + 1);
  const std::vector<Slot> targets = returns ? d.targets(d.operand(0)) : std::vector<Slot>{};
  const std::vector<Slot> values = d.sources(d.operand(first + (compares ? 2 : 1)), transfer.type);
  const Slot expected = compares ? d.source(first + 1) : 0;
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const Location location = transfer.locate(warp, lane);
      std::byte bytes[kWidestAccess];
      std::memcpy(bytes, warp.read(location, transfer.size, lane, true), transfer.size);
      for (size_t i = 0; i < values.size(); ++i) {
        const uint64_t old = transfer.element(bytes, i);
        if (!compares || old == extend(warp[expected][lane], transfer.type)) {
          transfer.setElement(bytes, i, combine(operation, old, warp[values[i]][lane], transfer.type));
        }
        if (returns) warp[targets[i]][lane] = old;
      }
      warp.write(location, bytes, transfer.size, lane, true);
    }
    if (returns) warp.yield();
  };
}

Action prefetch(Decoder& d) {
  d.takeSpace();
  d.ignoreCacheHints();
  d.ignore({"tensormap", "L1", "L2"});
  return [](Warp&, Mask) {};
}

Action createPolicy(Decoder& d) {
  d.ignoreCacheHints();
  d.ignore({"fractional", "b64"});
  return lanewise([] { return 0; }, d.target(0));
}

}  // namespace

DecoderTable memoryInstructions() {
  return {{"ld", load},
          {"ldu", load},
          {"st", store},
          {"atom", atomic},
          {"red", atomic},
          {"prefetch", prefetch},
          {"createpolicy", createPolicy}};
}

}  // namespace sim
