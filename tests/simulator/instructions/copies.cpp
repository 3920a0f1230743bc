// Asynchronous copies. Their data is read when they are issued; the race detector keeps everyone away from the shared
// side until the copy has been waited for, and a bulk store reaches global memory only then.

#include <cstring>

#include "block.h"
#include "combine.h"
#include "fault.h"
#include "global_memory.h"
#include "tensor_map.h"

namespace sim {
namespace {

using Bytes = std::vector<std::byte>;

Action copyAsync(Decoder& d) {
  const uint32_t size = d.immediate(2);
  if (size != 16 && (d.take("cg") || (size != 4 && size != 8))) fail("cp.async cannot copy %u bytes", size);
  const size_t policies = d.take("L2::cache_hint") ? 1 : 0;
  d.ignoreCacheHints();
  d.ignore({"shared", "shared::cta", "global"});
  const Address to = d.address(0, Space::Shared);
  const Address from = d.address(1, Space::Global);
  const Slot given = d.source(d.operandCount() > 3 + policies ? 3 : 2);
  const bool givenIgnores = d.operandCount() > 3 + policies && d.isPredicate(d.operand(3));
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      auto wanted = static_cast<uint32_t>(warp[given][lane]);
      if (givenIgnores) wanted = (wanted & 1) != 0 ? 0 : size;
      if (wanted > size) fail("the source size %u exceeds the copy's %u", wanted, size);
      const uint32_t target = warp.sharedAddress(to, lane, size);
      const uint64_t source = warp.locate(from, lane).address;
      std::byte data[16] = {};
      if (wanted > 0) {
        checkAlignment(source, size);
        std::memcpy(data, globalBytes(source, wanted), wanted);
      }
      warp.block.shared.startWrite(target, data, size, warp.access(lane), warp.history);
      warp.threads[lane].copies.issue({target, size, warp.line()});
    }
  };
}

void finishCopies(Warp& warp, int lane, size_t count, Access who) {
  warp.threads[lane].copies.finishUpTo(count, [&](const SharedSpan& span) {
    who.line = span.line;
    warp.block.shared.finishWrite(span.address, span.size, who);
  });
}

Action waitForCopies(bool commits, size_t groupsLeft) {
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      auto& copies = warp.threads[lane].copies;
      if (commits) copies.commit();
      finishCopies(warp, lane, copies.issuedBefore(groupsLeft), warp.access(lane));
    }
  };
}

Action arriveAfterCopies(Decoder& d) {
  const bool counted = d.take("noinc");
  d.ignore({"arrive", "b64"});
  return [counted, address = d.address(0, d.takeSpace())](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      Mbarrier& barrier = warp.block.mbarrier(warp.sharedAddress(address, lane, 8));
      if (!counted) ++barrier.pendingArrivals;
      barrier.copies.emplace_back([&warp, &barrier, lane, count = warp.threads[lane].copies.issued()] {
        // Copies that their own thread has waited for are ordered by what that thread did.
        if (warp.threads[lane].copies.finished() >= count) barrier.gathering.merge(warp.history);
        finishCopies(warp, lane, count, barrier.access(0));
        barrier.update(1, 0);
      });
      barrier.gathering.merge(warp.history);
    }
    warp.startEpoch();
    warp.block.noteProgress();
  };
}

Action waitForBulkStores(Decoder& d) {
  return [onlyReads = d.take("read"), groupsLeft = d.immediate(0)](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      auto& stores = warp.threads[lane].bulkStores;
      const size_t count = stores.issuedBefore(groupsLeft);
      for (size_t i = stores.finished(); i < count; ++i) {
        BulkStore& store = stores.pending()[i - stores.finished()];
        if (std::exchange(store.hasRead, true)) continue;
        Access who = warp.access(lane);
        who.line = store.source.line;
        warp.block.shared.finishRead(store.source.address, store.source.size, who);
      }
      if (!onlyReads) stores.finishUpTo(count, [](const BulkStore& store) { store.writeGlobal(); });
    }
  };
}

/// The elements that one lane's bulk copy moves.
struct Box {
  SharedSpan span;
  Type type;
  bool fillsWithNan;
  std::vector<BoxElement> elements;
  std::array<int32_t, 5> corner{};
};

/// The operands of a bulk copy, which takes either a tensor map with coordinates, or an address and a size.
struct BulkOperands {
  Address shared;
  Address global;
  std::vector<Slot> coordinates;
  Slot size = 0;

  Box box(Warp& warp, int lane) const { return coordinates.empty() ? flatBox(warp, lane) : tensorBox(warp, lane); }

  Box flatBox(Warp& warp, int lane) const {
    const auto bytes = static_cast<uint32_t>(warp[size][lane]);
    const uint64_t start = warp.locate(global, lane).address;
    if (bytes % 16 != 0) fail("a bulk copy's size must be a multiple of 16, not %u", bytes);
    checkAlignment(start, 16);
    globalBytes(start, bytes);
    Box box{{warp.sharedAddress(shared, lane, 16), bytes, warp.line()}, {Kind::Bits, 64}, false};
    for (uint32_t offset = 0; offset < bytes; offset += 8)
      box.elements.push_back({box.span.address + offset, start + offset});
    return box;
  }

  Box tensorBox(Warp& warp, int lane) const {
    const Location where = warp.locate(global, lane);
    if (where.space == Space::Shared || where.space == Space::Local) fail("a tensor map cannot be used from there");
    checkAlignment(where.address, 64);
    TensorMap map{};
    std::memcpy(&map, warp.read(where, 128, lane), sizeof map);
    map.validate();
    if (map.lastAxis + 1 != coordinates.size()) fail("the tensor map has rank %d", map.lastAxis + 1);
    std::array<int32_t, 5> corner{};
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      corner[axis] = static_cast<int32_t>(warp[coordinates[axis]][lane]);
    const uint32_t start = warp.sharedAddress(shared, lane, 128);
    return {{start, map.boxBytes(), warp.line()},
            map.type(),
            map.fillsWithNan != 0,
            boxElements(map, corner, start),
            corner};
  }
};

Bytes fetch(const Box& box) {
  Bytes data(box.span.size);
  const size_t size = box.type.bytes();
  for (const BoxElement& element : box.elements) {
    uint64_t value = box.fillsWithNan ? ~uint64_t{0} : 0;
    if (element.global != 0) std::memcpy(&value, reinterpret_cast<const void*>(element.global), size);
    if (box.type.kind == Kind::TF32) value = encodeFloat(decodeFloat(value, Kind::F32), Kind::TF32);
    if (element.shared - box.span.address >= data.size()) fail("the swizzle takes the box outside its own bytes");
    std::memcpy(&data[element.shared - box.span.address], &value, size);
  }
  return data;
}

/// `targets` has a bit for each block of the cluster that gets the copy; with none, this block alone does.
Action bulkLoad(const BulkOperands& operands, const Address& barrierAddress, Slot targets) {
  return [=](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) {
      const Box box = operands.box(warp, lane);
      const Bytes data = fetch(box);
      ++bulkLoadCount;
      const Mask ranks = lowBits(warp[targets][lane], 16);
      for (const int rank : Lanes{ranks != 0 ? ranks : 1U << warp.block.rank}) {
        Block& target = warp.block.ownerOf((rank + 1) << Block::kRankShift);
        Mbarrier& barrier = target.mbarrier(warp.sharedAddress(barrierAddress, lane, 8));
        target.shared.checkReadsAreFenced(box.span.address, box.span.size, warp.history);
        target.shared.startWrite(box.span.address, data.data(), box.span.size, warp.access(lane), warp.history);
        barrier.copies.emplace_back([&target, &barrier, span = box.span] {
          target.shared.finishWrite(span.address, span.size, barrier.access(span.line));
          barrier.update(0, -int64_t{span.size});
        });
      }
    }
    warp.block.noteProgress();
  };
}

void deliver(const Box& box, const Bytes& data, Combine operation) {
  const size_t size = box.type.bytes();
  for (const BoxElement& element : box.elements) {
    if (element.global == 0) continue;
    uint64_t old = 0;
    uint64_t value = 0;
    std::memcpy(&old, reinterpret_cast<const void*>(element.global), size);
    std::memcpy(&value, &data.at(element.shared - box.span.address), size);
    value = combine(operation, old, value, box.type);
    std::memcpy(reinterpret_cast<void*>(element.global), &value, size);
  }
}

Action bulkStore(const BulkOperands& operands, Combine operation) {
  return [=](Warp& warp, Mask active) {
    SharedMemory& shared = warp.block.shared;
    for (const int lane : Lanes{active}) {
      const Box box = operands.box(warp, lane);
      for (const int32_t index : box.corner) {
        if (index < 0) fail("a bulk tensor store cannot start at the negative coordinate %d", index);
      }
      shared.startRead(box.span.address, box.span.size, warp.access(lane), warp.history);
      const std::byte* start = shared.bytes(box.span.address, box.span.size);
      const auto writeGlobal = [box, operation, data = Bytes(start, start + box.span.size)] {
        deliver(box, data, operation);
      };
      warp.threads[lane].bulkStores.issue({box.span, writeGlobal});
    }
  };
}

Action bulkCopy(Decoder& d) {
  if (d.take("commit_group")) {
    return [](Warp& warp, Mask active) {
      for (const int lane : Lanes{active}) warp.threads[lane].bulkStores.commit();
    };
  }
  if (d.take("wait_group")) return waitForBulkStores(d);

  d.ignoreCacheHints();
  d.ignore({"global", "shared::cta", "shared::cluster", "tile"});
  const bool tensor = d.take("tensor");
  const size_t rank = 1 + d.takeOneOf({"1d", "2d", "3d", "4d", "5d"});
  if (d.take("prefetch") && d.take("L2")) return [](Warp&, Mask) {};
  const bool loads = d.takeOneOf({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
  const size_t globalIndex = loads ? 1 : 0;
  BulkOperands operands{d.address(1 - globalIndex, Space::Shared),
                        d.address(globalIndex, tensor ? Space::Generic : Space::Global)};
  if (tensor) operands.coordinates = d.sources(d.operand(globalIndex).items.at(1));
  if (!tensor) operands.size = d.source(2);
  if (operands.coordinates.size() != rank) fail("expected %zu coordinates", rank);
  const size_t barrierIndex = tensor ? 2 : 3;
  if (loads) {
    const Slot targets = d.take("multicast::cluster") ? d.source(barrierIndex + 1) : d.constant(0);
    return bulkLoad(operands, d.address(barrierIndex, Space::Shared), targets);
  }
  return bulkStore(operands, tensor && d.take("reduce") ? takeCombine(d) : Combine::Exchange);
}

Action copy(Decoder& d) {
  d.take("async");
  if (d.take("bulk")) return bulkCopy(d);
  if (d.take("mbarrier")) return arriveAfterCopies(d);
  if (d.take("wait_all")) return waitForCopies(true, 0);
  if (d.take("wait_group")) return waitForCopies(false, d.immediate(0));
  if (!d.take("commit_group")) return copyAsync(d);
  return [](Warp& warp, Mask active) {
    for (const int lane : Lanes{active}) warp.threads[lane].copies.commit();
  };
}

}  // namespace

DecoderTable copyInstructions() { return {{"cp", copy}}; }

}  // namespace sim
