// Tensor memory as the warps see it: allocation, loads and stores, waits and fences.

#include "tcgen05.h"

#include <algorithm>
#include <string>

#include "block.h"
#include "matrix_operands.h"

namespace sim {
namespace {

uint32_t uniformValue(Warp& warp, Slot slot) {
  const auto value = static_cast<uint32_t>(warp[slot][0]);
  if (!std::all_of(warp[slot], warp[slot] + 32, [&](uint64_t each) { return static_cast<uint32_t>(each) == value; }))
    fail("the lanes disagree on an operand");
  return value;
}

/// How a load or a store spreads a warp's registers over the lanes and columns.
struct Fragment {
  enum class Shape : uint8_t { Of32x32, Of16x32Twice, Of16x128, Of16x256 };

  Shape shape;
  /// For `16x32bx2`: how many columns further the upper half of the warp is.
  uint32_t secondHalf = 0;

  uint32_t registersPerRepeat() const { return shape == Shape::Of16x256 ? 4 : shape == Shape::Of16x128 ? 2 : 1; }

  uint32_t offset(uint32_t lane, uint32_t reg) const {
    switch (shape) {
      case Shape::Of32x32: return TensorMemory::address(lane, reg);
      case Shape::Of16x32Twice: return TensorMemory::address(lane % 16, reg + (lane / 16 * secondHalf));
      case Shape::Of16x128: return TensorMemory::address((lane / 4) + (reg % 2 * 8), (reg / 2 * 4) + (lane % 4));
      case Shape::Of16x256: break;
    }
    return TensorMemory::address((lane / 4) + (reg / 2 % 2 * 8), (reg / 4 * 8) + (lane % 4 * 2) + (reg % 2));
  }
};

Action moveRegisters(Decoder& d, bool stores) {
  const int shape = d.takeOneOf({"32x32b", "16x32bx2", "16x128b", "16x256b"});
  if (shape < 0) fail("unknown instruction: the shape is not simulated");
  Fragment fragment{static_cast<Fragment::Shape>(shape)};
  if (fragment.shape == Fragment::Shape::Of16x32Twice) fragment.secondHalf = d.immediate(stores ? 1 : 2);
  const size_t count = std::stoul(std::string(d.takePrefixed("x").value_or("0"))) * fragment.registersPerRepeat();
  // A register's halves may go to two columns.
  const uint32_t parts = d.take(stores ? "unpack::16b" : "pack::16b") ? 2 : 1;
  if (parts == 2 && fragment.registersPerRepeat() > 1) fail("unknown instruction: packing is not simulated here");
  d.take("b32");
  const std::vector<Slot> slots = stores ? d.sources(d.operand(d.operandCount() - 1)) : d.targets(d.operand(0));
  if (slots.size() != count || count > 128) fail("expected %zu registers, and at most 128", count);

  return [=, address = d.address(stores ? 0 : 1, Space::Generic)](Warp& warp, Mask active) {
    if (!convergeWhole(warp, active)) return;
    TensorMemory& memory = warp.block.tensorMemory;
    const uint32_t start = uniformValue(warp, address.base) + address.offset;
    if ((start >> 16) % 16 != 0) fail("a load or a store of tensor memory cannot start at lane %u", start >> 16);
    for (uint32_t piece = 0; piece < count * parts; ++piece) {
      const uint32_t shift = piece % parts * 16;
      for (const int lane : Lanes{kAllLanes}) {
        const uint32_t at = start + fragment.offset(lane, piece);
        uint64_t& reg = warp[slots[piece / parts]][lane];
        if (stores) memory.store(warp, at, lowBits(reg >> shift, 32 / parts));
        if (!stores) reg = lowBits(reg, shift) | lowBits(memory.load(warp, at), 32 / parts) << shift;
      }
    }
  };
}

Action allocateColumns(Decoder& d) {
  d.take("b32");
  const bool needsFences = d.syntax().text.find("tcgen05.fence") != std::string::npos;
  return [=, result = d.address(0, d.takeSpace()), columns = d.source(1)](Warp& warp, Mask active) {
    if (!convergeWhole(warp, active)) return;
    const uint32_t start = warp.block.tensorMemory.allocate(uniformValue(warp, columns), needsFences);
    warp.write({Space::Shared, warp.sharedAddress(result, 0, 4)}, &start, 4, 0);
    warp.startEpoch();
  };
}

Action deallocateColumns(Decoder& d) {
  d.take("b32");
  return [start = d.source(0), columns = d.source(1)](Warp& warp, Mask active) {
    if (convergeWhole(warp, active))
      warp.block.tensorMemory.deallocate(warp, uniformValue(warp, start), uniformValue(warp, columns));
  };
}

Action commitToMbarrier(Decoder& d) {
  d.ignore({"mbarrier::arrive::one", "b64"});
  return [address = d.address(0, d.takeSpace())](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      // Triton gives the offset in shared memory where a generic address is due; hardware looks at the low half only.
      const uint32_t at = warp[address.base][lane] + address.offset;
      Access who = warp.access(lane);
      who.atomic = true;
      warp.block.shared.read(at, 8, who, warp.history);  // its initialisation must be ordered before this
      warp.block.tensorMemory.commit(warp, warp.block.mbarrier(at));
    }
  };
}

Action tcgen05(Decoder& d) {
  d.ignore({"cta_group::1", "sync", "aligned"});
  if (d.take("mma")) return multiplyIntoTensorMemory(d);
  if (d.take("cp")) return copyIntoTensorMemory(d);
  if (d.take("commit")) return commitToMbarrier(d);
  if (d.take("alloc")) return allocateColumns(d);
  if (d.take("dealloc")) return deallocateColumns(d);
  if (const int move = d.takeOneOf({"ld", "st"}); move >= 0) return moveRegisters(d, move == 1);
  if (const int wait = d.takeOneOf({"wait::ld", "wait::st"}); wait >= 0) {
    return [wait](Warp& warp, Mask active) {
      if (convergeWhole(warp, active)) warp.block.tensorMemory.await(warp, wait == 1);
    };
  }
  if (d.take("fence::before_thread_sync"))
    return [](Warp& warp, Mask) { warp.block.tensorMemory.fenceBeforeSync(warp); };
  if (d.take("fence::after_thread_sync")) return [](Warp& warp, Mask) { warp.block.tensorMemory.fenceAfterSync(warp); };
  d.take("relinquish_alloc_permit");
  return [](Warp& warp, Mask active) {
    if (convergeWhole(warp, active)) warp.block.tensorMemory.relinquish();
  };
}

}  // namespace

DecoderTable tensorMemoryInstructions() { return {{"tcgen05", tcgen05}}; }

}  // namespace sim
