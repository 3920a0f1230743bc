// How each family of memory instructions finds its addresses.

#include <algorithm>
#include <utility>

#include "fault.h"
#include "global_memory.h"
#include "instructions/transfer.h"

namespace amdsim {
namespace {

/// Zero for `off`.
u64 addressPart(const Wave& wave, const Operand& operand, int lane) {
  if (!operand.isVector()) return wave.read(operand, kFormat<u32>);
  const Lanes* words = &wave.vectors[operand.first];
  return operand.count == 1 ? words[0][lane] : words[0][lane] | u64{words[1][lane]} << 32;
}

/// Memory is coherent here, so scopes mean nothing. On an atomic, `sc0` asks for the old value.
bool takeCachePolicy(Syntax& syntax) {
  syntax.take("sc1");
  syntax.take("nt");
  return syntax.takeFlag("sc0");
}

void bindData(Transfer& transfer, const Operand& data) {
  transfer.data = data.first;
  if (4 * data.count == 2 * transfer.bytes && transfer.combine) transfer.expected = data.first + (data.count / 2);
}

using Addresses = std::array<u64, kLanes>;

void transferGlobalLanes(const Transfer& transfer, Wave& wave, const Addresses& addresses, u64 lanes) {
  // Usually one range holds every lane's bytes, and one search will do.
  u64 lowest = UINT64_MAX, highest = 0;
  forEachLane(lanes, [&](int lane) {
    lowest = std::min(lowest, addresses[lane]);
    highest = std::max(highest, addresses[lane]);
  });
  const bool areAllValid = highest < kSharedAperture && sim::isRegistered(lowest, highest - lowest + transfer.bytes);
  forEachLane(lanes, [&](int lane) {
    if (!areAllValid) sim::globalBytes(addresses[lane], transfer.bytes);
    transferGlobal(transfer, wave, lane, reinterpret_cast<std::byte*>(addresses[lane]));
  });
}

enum class Segment : uint8_t { Global, Scratch, Flat };

Action decodeFlat(Segment segment, Transfer transfer, Syntax& syntax) {
  const bool returns = takeCachePolicy(syntax) && transfer.access == Access::Atomic;
  auto operand = syntax.operands.begin();
  if (returns || transfer.access == Access::Load) {
    transfer.result = operand++->first;
    syntax.loadedOperands = 1;
  }
  const Operand varying = *operand++;
  if (transfer.access != Access::Load) bindData(transfer, *operand++);
  const Operand uniform = segment == Segment::Flat ? Operand() : *operand;
  return [=, offset = syntax.takeNumber("offset")](Wave& wave) {
    wave.issue(Queue::VectorMemory);
    const u64 base = addressPart(wave, uniform, 0) + offset;
    Addresses addresses;
    u64 inLds = 0, inScratch = segment == Segment::Scratch ? wave.exec() : 0;
    forEachLane(wave.exec(), [&](int lane) {
      const u64 address = addressPart(wave, varying, lane);
      addresses[lane] = base + address;
      if (segment != Segment::Flat) return;
      inLds |= u64{address >> 32 == kSharedAperture >> 32} << lane;
      inScratch |= u64{address >> 32 == kPrivateAperture >> 32} << lane;
    });
    if (inLds != 0) wave.issue(Queue::Lds);
    transferGlobalLanes(transfer, wave, addresses, wave.exec() & ~inLds & ~inScratch);
    forEachLane(inLds, [&](int lane) { transferLds(transfer, wave, lane, addresses[lane]); });
    forEachLane(inScratch, [&](int lane) { transferScratch(transfer, wave, lane, addresses[lane]); });
  };
}

/// A raw buffer: a base and a size in bytes.
struct RawBuffer {
  RawBuffer(const Wave& wave, const Operand& resource)
      : base(wave.pair(resource.first) << 16 >> 16), size(wave.scalars[resource.first + 2]) {
    const u32 stride = wave.scalars[resource.first + 1] >> 16, flags = wave.scalars[resource.first + 3];
    // Without an index, a stride only tunes the cache, if its bit 14 says so.
    if ((stride != 0 && stride >> 14 != 1) || bitField(flags, 23, 1) != 0) sim::fail("only raw buffers are simulated");
    if (bitField(flags, 15, 4) == 0) sim::fail("the buffer's data format is 0, which makes it invalid");
  }

  bool holds(u64 offset, u64 scalarOffset, u32 bytes) const {
    const bool without = offset + bytes <= size, with = scalarOffset + offset + bytes <= size;
    if (without != with) sim::fail("only soffset puts this outside the buffer; AMD's documents differ on that check");
    return with;
  }

  u64 base, size;
};

/// What is out of range, a word at a time, reads zero and is not written.
void transferPartly(const Transfer& transfer, Wave& wave, int lane, u64 address, u32 bytesInRange) {
  Transfer part = transfer;
  part.bytes = bytesInRange;
  if (bytesInRange > 0) transferGlobal(part, wave, lane, sim::globalBytes(address, bytesInRange));
  for (u32 word = bytesInRange / 4; transfer.result >= 0 && 4 * word < transfer.bytes; ++word) {
    wave.vectors[transfer.result + word][lane] = 0;
  }
}

Action decodeBuffer(Transfer transfer, Syntax& syntax) {
  const bool returns = takeCachePolicy(syntax) && transfer.access == Access::Atomic;
  if (syntax.operands.size() != 4) sim::fail("unknown form of operands");
  const Operand data = syntax.operands[0];
  if (transfer.access != Access::Load) bindData(transfer, data);
  if (returns || transfer.access == Access::Load) {
    transfer.result = data.first;
    syntax.loadedOperands = 1;
  }
  if (returns) {  // it reads the register that it later fills
    syntax.operands.push_back(data);
    syntax.operands[0].count = transfer.bytes / 4;
  }
  syntax.take("offen");
  return [transfer, operands = syntax.operands, constant = syntax.takeNumber("offset")](Wave& wave) {
    wave.issue(Queue::VectorMemory);
    const RawBuffer buffer(wave, operands[2]);
    const u64 scalarOffset = static_cast<u32>(addressPart(wave, operands[3], 0));
    const u32 unit = transfer.access == Access::Atomic ? transfer.bytes : std::min(transfer.bytes, 4U);
    Addresses addresses;
    u64 whole = 0;
    forEachLane(wave.exec(), [&](int lane) {
      const u64 offset = addressPart(wave, operands[1], lane) + constant;
      addresses[lane] = buffer.base + scalarOffset + offset;
      u32 inRange = transfer.bytes;
      while (inRange > 0 && !buffer.holds(offset, scalarOffset, inRange)) inRange -= unit;
      whole |= u64{inRange == transfer.bytes} << lane;
      if (inRange < transfer.bytes) transferPartly(transfer, wave, lane, addresses[lane], inRange);
    });
    transferGlobalLanes(transfer, wave, addresses, whole);
  };
}

/// `spacing` is what the two offsets of `ds_read2` and its like count, in elements; 0 if there is one offset.
Action decodeLds(Transfer transfer, u32 spacing, bool returns, Syntax& syntax) {
  auto operand = syntax.operands.begin();
  if (returns) {
    transfer.result = operand++->first;
    syntax.loadedOperands = 1;
  }
  const int address = operand++->first;
  if (transfer.access != Access::Load) transfer.data = operand++->first;
  std::vector<std::pair<Transfer, u32>> parts;
  if (spacing == 0) {
    if (operand != syntax.operands.end()) transfer.expected = std::exchange(transfer.data, operand->first);
    parts = {{transfer, syntax.takeNumber("offset")}};
  } else {
    parts = {{transfer, syntax.takeNumber("offset0") * spacing * transfer.bytes},
             {transfer, syntax.takeNumber("offset1") * spacing * transfer.bytes}};
    if (returns) parts[1].first.result += transfer.bytes / 4;
    if (!returns) parts[1].first.data = operand->first;
  }
  return [parts, address](Wave& wave) {
    wave.issue(Queue::Lds);
    const Lanes addresses = wave.vectors[address];  // which a load may overwrite
    for (const auto& part : parts) {
      forEachLane(wave.exec(), [&](int lane) { transferLds(part.first, wave, lane, addresses[lane] + part.second); });
    }
  };
}

Action decodeScalarLoad(Syntax& syntax) {
  syntax.loadedOperands = 1;
  syntax.take("glc");
  return [operands = syntax.operands, offset = syntax.takeNumber("offset")](Wave& wave) {
    wave.issue(Queue::ScalarMemory);
    const u64 address = wave.pair(operands[1].first) + addressPart(wave, operands[2], 0) + offset;
    const size_t bytes = 4 * operands[0].count;
    if (address % 4 != 0) sim::fail("misaligned scalar load at 0x%lx", address);
    // LLVM widens a narrow load to its aligned word, which cannot reach another page.
    size_t valid = bytes;
    while (valid > bytes - 3 && !sim::isRegistered(address, valid)) --valid;
    std::memcpy(&wave.scalars[operands[0].first], sim::globalBytes(address, valid), valid);
  };
}

void addLdsOpcodes(Opcodes& opcodes) {
  for (const auto& [name, transfer] : ldsTransfers()) {
    const bool isLoad = transfer.access == Access::Load;
    const auto with = [&name = name](const char* infix) {
      return "ds_" + std::string(name).insert(name.rfind('_'), infix);
    };
    opcodes["ds_" + name] = std::bind_front(decodeLds, transfer, 0, isLoad);
    if (transfer.access == Access::Atomic) {
      opcodes[with("_rtn")] = std::bind_front(decodeLds, transfer, 0, true);
    } else {
      opcodes[with("2")] = std::bind_front(decodeLds, transfer, 1, isLoad);
      opcodes[with("2st64")] = std::bind_front(decodeLds, transfer, 64, isLoad);
    }
  }
}

}  // namespace

void addMemoryOpcodes(Opcodes& opcodes) {
  for (const auto& [name, transfer] : vectorMemoryTransfers()) {
    opcodes["global_" + name] = std::bind_front(decodeFlat, Segment::Global, transfer);
    opcodes["scratch_" + name] = std::bind_front(decodeFlat, Segment::Scratch, transfer);
    opcodes["flat_" + name] = std::bind_front(decodeFlat, Segment::Flat, transfer);
    opcodes["buffer_" + name] = std::bind_front(decodeBuffer, transfer);
  }
  addLdsOpcodes(opcodes);
  for (const char* width : {"", "x2", "x4", "x8", "x16"})
    opcodes[std::string("s_load_dword") + width] = decodeScalarLoad;
  opcodes["buffer_wbl2"] = opcodes["buffer_inv"] = [](Syntax& syntax) -> Action {
    takeCachePolicy(syntax);
    return [](Wave& wave) { wave.issue(Queue::VectorMemory); };
  };
  for (const char* name : {"s_dcache_inv", "s_dcache_wb", "s_dcache_inv_vol", "s_dcache_wb_vol"}) {
    addSimple(opcodes, name, [](Wave&, const std::vector<Operand>&) {});
  }
}

}  // namespace amdsim
