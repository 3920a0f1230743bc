#include "gpu/nvidia/tma.h"

#include <algorithm>

#include "gpu/lower/addresses.h"
#include "gpu/lower/atomics.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/nvidia/tma_coordinates.h"
#include "gpu/plan/multicast.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

/// Whether there is a partner, and its loop is set to load the same tiles.
Operand partnerAgrees(Role& role, OpId load) {
  Code& code = role.code;
  Operand agrees = code.equal(role.threads.clusterSize(), imm(2));
  for (const ValueId value : programInputsOf(role.kernel, load))
    agrees = code.bitAnd(agrees, code.equal(role.steadyScalar(value), role.partnersScalar(value)));
  return agrees;
}

/// The warp copies a box that its map cannot give, 16 bytes a lane at a time, and signals `barrier` as TMA would.
void copyInByWarp(Role& role, const Buffer& buffer, const TmaBox& box, Operand target, Operand barrier) {
  Code& code = role.code;
  const Panels& panels = buffer.panels;
  const Access access = Access::of(role.fn.op(buffer.load));
  const int rowBits = log2(panels.rowBytes());
  const Operand done = code.variable(imm(0));
  code.repeat([&] {
    const Operand offset =
        code.add(done, code.mul(code.bitAnd(role.threads.id(), imm(kWarpSize - 1)), imm(kVectorBytes)));
    const Operand panel = code.shift(offset, -rowBits - log2(panels.rowCount()));
    const Operand columnBytes = code.add(code.shift(panel, rowBits), code.bitAnd(offset, imm(panels.rowBytes() - 1)));
    const Operands place{code.shift(columnBytes, -log2(box.elementBytes)),
                         code.bitAnd(code.shift(offset, -rowBits), imm(panels.rowCount() - 1))};
    Operand isLive = isBoxLive(role, buffer.load);
    Operand source = role.scalar(access.pointer);
    Operands room;
    for (size_t i = 0; i < place.size() && box.axes[i].axis >= 0; ++i) {
      const Access::Axis& bounds = access.box[box.axes[i].axis];
      room.push_back(code.sub(clampedBound(role, bounds.end, box.axes[i].size), place[i]));
      const Operand isBefore = code.less(place[i], clampedBound(role, bounds.begin, box.axes[i].size));
      isLive = code.bitAnd(isLive, code.bitAnd(code.invert(isBefore), code.less(imm(0), room.back())));
      source = code.add(source,
                        code.mul(code.mul(role.scalar(bounds.stride), imm64(box.elementBytes)), code.widen(place[i])));
    }
    const Operand swizzle = code.bitAnd(code.shift(offset, -3), imm(panels.rowBytes() - kVectorBytes));
    const Operand liveBytes = code.min(code.mul(room[0], imm(box.elementBytes)), imm(kVectorBytes));
    emitIf(code, code.less(offset, imm(panels.bytes())), "cp.async.cg.shared.global [{}], [{}], {}, {}",
           code.add(target, code.bitXor(offset, swizzle)), source, kVectorBytes,
           code.select(isLive, liveBytes, imm(0)));
    code.assign(done, code.add(done, imm(kWarpSize * kVectorBytes)));
    return code.less(done, imm(panels.bytes()));
  });
  const auto isByThreads = [](const auto& each) {
    return each.second.unit == Unit::Mma || each.second.unit == Unit::Fma;
  };
  if (!std::ranges::all_of(role.plan.dots, isByThreads)) {
    // The tensor cores read by TMA's route, and their threads do not expect to have to fence.
    emit(code, "cp.async.wait_all");
    emit(code, "fence.proxy.async.shared::cta");
  } else {
    emit(code, "cp.async.mbarrier.arrive.shared::cta.b64 [{}]", barrier);
  }
  role.threads.warpBarrier();
  emitIf(code, elect(role.code), "mbarrier.arrive.shared::cta.b64 _, [{}]", barrier);
}

void copyOut(PtxModule& module, Role& role, OpId id, const TmaStore& store, const Tile& tile,
             const TmaCoordinates& coordinates) {
  Code& code = role.code;
  Threads& threads = role.threads;
  const Shape& shape = role.fn.shape(role.fn.op(id).value());
  const Operand map =
      module.tensorMap(store.box.tensorMap(static_cast<int>(store.piece.shape[1]), store.piece.rowCount()));
  const auto along = [&](int which, uint32_t index) {
    Bits warps = tile.layout.warps;
    for (uint32_t& bit : warps) bit = coordinate(shape, store.box.axes[which].axis, bit);
    return code.add(threads.spreadUniformly(warps), imm(coordinate(shape, store.box.axes[which].axis, index)));
  };

  SharedTile shared{.offsets = {Bits(log2(elementCount(shape)))}, .dtype = role.fn.dtype(role.fn.op(id).value())};
  for (size_t i = 0; i < store.within.size(); ++i)
    shared.offsets.bits[log2(store.within[i])] = store.piece.offsets().bits[i];
  const int bytesPerWarp = role.tileKernel.tmaStores.stagingBytesPerWarp;
  const Operand area =
      code.add(threads.address(role.tileKernel.shared.tmaStaging), code.mul(threads.warp(), imm(bytesPerWarp)));
  const bool isSum = role.fn.op(id).kind == OpKind::Atomic;
  const int slots = bytesPerWarp / store.piece.bytes();
  const Operand guard = elect(code);
  for (int piece = 0; piece < 1 << store.pieces.size(); ++piece) {
    if (piece >= slots) {
      emitIf(code, guard, "cp.async.bulk.wait_group.read {}", slots - 1);
      threads.warpBarrier();
    }
    const uint32_t origin = combine(store.pieces, piece);
    shared.base = code.add(area, imm(piece % slots * store.piece.bytes()));
    writeShared(threads, shared, partOf(tile, tile.layout.without(span(store.pieces)), origin));
    emit(code, "fence.proxy.async.shared::cta");
    threads.warpBarrier();
    emitIf(code, guard, "cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group [{}, {}], [{}]",
           isSum ? ".reduce" : "", coordinates.start.size(), isSum ? ".add" : "", map,
           coordinates.at(code, along(0, origin), along(1, origin)), shared.base);
    emitIf(code, guard, "cp.async.bulk.commit_group");
  }
}

/// With `isShared`, each block of the cluster fetches half, for both.
void copyIn(PtxModule& module, Role& role, const Buffer& buffer, const TmaBox& box, const TmaCoordinates& coordinates,
            Operand isShared, Operand target, Operand barrier) {
  Code& code = role.code;
  const Panels& panels = buffer.panels;
  const int columns = panels.rowBytes() / panels.elementBytes;
  const int panelCount = static_cast<int>(box.axes[0].size) / columns;
  const bool isMulticast = role.plan.rings[buffer.ring].isMulticast;
  const int rows = std::min(panels.rowCount() / (isMulticast && panelCount == 1 ? 2 : 1), TmaBox::kMostRows);
  const Operand map = role.threads.invariant([&] { return module.tensorMap(box.tensorMap(columns, rows)); });

  const Operand guard = elect(role.code);
  emitIf(code, guard, "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {}", barrier, panels.bytes());

  // On sm_120 a copy that might go to another block takes a call. Hopper's older drivers know no other form.
  const std::string_view scope = box.conventional && !isMulticast ? "cta" : "cluster";
  const int perPanel = panels.rowCount() / rows;
  const int count = panelCount * perPanel;
  const auto copy = [&](Operand number, bool toBoth) {
    const Operand column = code.mul(code.shift(number, -log2(perPanel)), imm(columns));
    const Operand row = code.mul(code.bitAnd(number, imm(perPanel - 1)), imm(rows));
    emitIf(code, guard,
           "cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{} [{}], [{}, {}], [{}]{}",
           coordinates.start.size(), scope, toBoth ? ".multicast::cluster" : "",
           code.add(target, code.mul(number, imm(rows * panels.rowBytes()))), map, coordinates.at(code, column, row),
           barrier, toBoth ? ", 3" : "");
  };
  code.when(isShared, [&] {
    for (int i = 0; i < count; i += 2) copy(code.add(role.threads.rank(), imm(i)), true);
  });
  code.when(code.invert(isShared), [&] {
    for (int i = 0; i < count; ++i) copy(imm(i), false);
  });
}

}  // namespace

void startTmaLoad(PtxModule& module, Role& role, const Buffer& buffer, Operand target, Operand barrier) {
  Code& code = role.code;
  const TmaBox& box = buffer.box.value();
  // The assembler leaves these in the loop, where they hold the copies up.
  TmaCoordinates coordinates;
  Operand isShared = truth(false);
  code.floatOut([&] {
    coordinates = TmaCoordinates::of(module, role, buffer.load, box, true);
    if (role.plan.rings[buffer.ring].isMulticast) isShared = partnerAgrees(role, buffer.load);
  });
  if (!box.conventional) return copyIn(module, role, buffer, box, coordinates, isShared, target, barrier);
  code.when(coordinates.isExact, [&] { copyIn(module, role, buffer, box, coordinates, isShared, target, barrier); });
  code.when(code.invert(coordinates.isExact), [&] { copyInByWarp(role, buffer, box, target, barrier); });
}

void storeByTma(PtxModule& module, Role& role, OpId id) {
  const TmaStore& store = role.tileKernel.tmaStores.stores.at(id);
  Code& code = role.code;
  const Access access = Access::of(role.fn.op(id));
  const Tile tile = role.get(access.value, role.layouts.of(access.value));
  // The staging area must be free. And if this store may follow itself, from another warp, the last must have landed.
  emitIf(code, elect(role.code), "cp.async.bulk.wait_group{} 0", store.mayFollowItself ? "" : ".read");
  store.mayFollowItself ? role.threads.barrier() : role.threads.warpBarrier();

  Operand isClipped = truth(false);
  for (const TmaBox::Axis& axis : store.box.axes) {
    isClipped = code.bitOr(isClipped, code.less(imm64(0), role.scalar(access.box[axis.axis].begin)));
  }
  const auto locate = [&] { return TmaCoordinates::of(module, role, id, store.box, false); };
  if (store.box.conventional) isClipped = code.bitOr(isClipped, code.invert(locate().isExact));
  code.when(isClipped, [&] {
    role.fn.op(id).kind == OpKind::Atomic ? lowerAtomic(role, id, tile.layout) : gpu::store(role, id, tile.layout);
  });
  code.when(code.invert(isClipped), [&] { copyOut(module, role, id, store, tile, locate()); });
}

void finishTmaStores(Role& role) {
  // Only shared memory must outlast the copies. The launch as a whole waits for their writes.
  if (!role.tileKernel.tmaStores.stores.empty()) emitIf(role.code, elect(role.code), "cp.async.bulk.wait_group.read 0");
}

}  // namespace despina::gpu::nvidia
