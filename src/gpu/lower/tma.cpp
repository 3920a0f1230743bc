#include "gpu/lower/tma.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "gpu/lower/addresses.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/plan/multicast.h"
#include "gpu/ptx/cast.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Combines what changes least first, so that those steps can leave the loops.
Operand fold(Code& code, Operand (Code::*combine)(Operand, Operand), Operands operands) {
  std::ranges::sort(operands, {}, [&](Operand operand) { return std::pair(code.depthOf(operand), operand.value); });
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], std::bind_front(combine, &code));
}

Operands termsOf(Role& role, ValueId pointer) {
  Operands terms;
  const analysis::Polynomial address = role.kernel.integers.exact(pointer);
  for (const analysis::Polynomial::Term& term : address.terms()) {
    Operands factors{imm64(term.coefficient)};
    for (const ValueId factor : term.factors) {
      const DType type = role.fn.dtype(factor);
      const Operands value{role.steadyScalar(factor)};
      factors.push_back(bitWidth(type) == 64 ? value[0]
                                             : cast(role.code, role.threads.module.target, type, DType::I64, value)[0]);
    }
    terms.push_back(fold(role.code, &Code::mul, factors));
  }
  return terms;
}

/// The tensor-map coordinates of a box's first element; see TmaBox.
class Coordinates {
 public:
  /// `terms` add up to the access's pointer.
  Coordinates(Role& role, OpId id, const TmaBox& box, Operands terms) : code_(role.code) {
    const Access access = Access::of(role.fn.op(id));
    const Shape& shape = role.fn.shape(access.value);
    Operand isLive = role.scalar(access.mask);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1) continue;
      isLive = code_.bitAnd(isLive, code_.less(clampedBound(role, access.box[axis].begin, 1),
                                               clampedBound(role, access.box[axis].end, 1)));
    }
    for (const int i : {0, 1}) {
      const TmaBox::Axis& axis = box.axes[i];
      if (axis.axis < 0) continue;
      const Access::Axis& bounds = access.box[axis.axis];
      const Operand end = clampedBound(role, bounds.end, axis.size);
      start_[i] = code_.sub(imm(axis.size), end);
      if (axis.extent) {
        const Operand overlaps = code_.less(clampedBound(role, bounds.begin, axis.size), end);
        start_[i] = code_.select(overlaps, code_.sub(imm(0), code_.narrow(role.scalar(bounds.begin))), imm(0));
        isLive = code_.bitAnd(isLive, overlaps);
      }
      terms.push_back(fold(code_, &Code::mul,
                           {imm64(-box.elementBytes), role.steadyScalar(bounds.stride), code_.widen(start_[i])}));
    }
    terms.push_back(role.threads.invariant([&] { return code_.mul(role.threads.module.anchor(), imm64(-1)); }));
    const Operand address = fold(code_, &Code::add, terms);
    constexpr int kFineCount = 1 << (TmaBox::kCoarseShift - TmaBox::kFineShift);
    // A dead box lies wholly out of bounds, at an address that means nothing.
    fine_ =
        code_.select(isLive, code_.bitAnd(code_.narrow(code_.shift(address, -TmaBox::kFineShift)), imm(kFineCount - 1)),
                     imm(kFineCount));
    coarse_ = code_.narrow(code_.shift(address, -TmaBox::kCoarseShift));
  }

  std::string at(Operand column, Operand row) const {
    const Operands all{code_.add(start_[0], column), code_.add(start_[1], row), fine_, coarse_};
    return code_.vector(all);
  }

 private:
  Code& code_;
  std::array<Operand, 2> start_;
  Operand fine_;
  Operand coarse_;
};

/// Whether there is a partner, and its loop is set to load the same tiles.
Operand partnerAgrees(Role& role, OpId load) {
  Code& code = role.code;
  Operand agrees = code.equal(role.threads.clusterSize(), imm(2));
  for (const ValueId value : programInputsOf(role.kernel, load))
    agrees = code.bitAnd(agrees, code.equal(role.steadyScalar(value), role.partnersScalar(value)));
  return agrees;
}

/// Whether one program may store to the same place twice by this one operation.
void copyOut(Role& role, OpId id, const TmaStore& store, const Tile& tile) {
  Code& code = role.code;
  Threads& threads = role.threads;
  const Shape& shape = role.fn.shape(role.fn.op(id).value());
  const Coordinates coordinates(role, id, store.box, {role.scalar(role.fn.op(id).pointer())});
  const Operand map =
      threads.module.tensorMap(store.box.tensorMap(static_cast<int>(store.piece.shape[1]), store.piece.rowCount()));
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
  const int slots = bytesPerWarp / store.piece.bytes();
  const std::string guard = code.guard(threads.elect());
  for (int piece = 0; piece < 1 << store.pieces.size(); ++piece) {
    if (piece >= slots) {
      code.emit("{}cp.async.bulk.wait_group.read {}", guard, slots - 1);
      threads.warpBarrier();
    }
    const uint32_t origin = combine(store.pieces, piece);
    shared.base = code.add(area, imm(piece % slots * store.piece.bytes()));
    writeShared(threads, shared, partOf(tile, tile.layout.without(span(store.pieces)), origin));
    code.emit("fence.proxy.async.shared::cta");
    threads.warpBarrier();
    code.emit("{}cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [{}, {}], [{}]", guard, map,
              coordinates.at(along(0, origin), along(1, origin)), shared.base);
    code.emit("{}cp.async.bulk.commit_group", guard);
  }
}

}  // namespace

void startTmaLoad(Role& role, const Buffer& buffer, Operand target, Operand barrier) {
  Code& code = role.code;
  const Panels& panels = buffer.panels;
  const TmaBox& box = buffer.box.value();
  const int columns = panels.rowBytes() / panels.elementBytes;
  const int panelCount = static_cast<int>(box.axes[0].size) / columns;
  const bool isMulticast = role.plan.rings[buffer.ring].isMulticast;
  const int rows = std::min(panels.rowCount() / (isMulticast && panelCount == 1 ? 2 : 1), TmaBox::kMostRows);
  // The assembler leaves these in the loop, where they hold the copies up.
  std::optional<Coordinates> coordinates;
  Operand isShared = truth(false);
  code.floatOut([&] {
    coordinates.emplace(role, buffer.load, box, termsOf(role, role.fn.op(buffer.load).pointer()));
    if (isMulticast) isShared = partnerAgrees(role, buffer.load);
  });
  const Operand map =
      role.threads.invariant([&] { return role.threads.module.tensorMap(box.tensorMap(columns, rows)); });

  const std::string guard = code.guard(role.threads.elect());
  code.emit("{}mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {}", guard, barrier, panels.bytes());

  const int perPanel = panels.rowCount() / rows;
  const int count = panelCount * perPanel;
  const auto copy = [&](Operand number, bool toBoth) {
    const Operand column = code.mul(code.shift(number, -log2(perPanel)), imm(columns));
    const Operand row = code.mul(code.bitAnd(number, imm(perPanel - 1)), imm(rows));
    code.emit("{}cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes{} [{}], [{}, {}], [{}]{}",
              guard, toBoth ? ".multicast::cluster" : "",
              code.add(target, code.mul(number, imm(rows * panels.rowBytes()))), map, coordinates->at(column, row),
              barrier, toBoth ? ", 3" : "");
  };
  code.when(isShared, [&] {
    for (int i = 0; i < count; i += 2) copy(code.add(role.threads.rank(), imm(i)), true);
  });
  code.when(code.invert(isShared), [&] {
    for (int i = 0; i < count; ++i) copy(imm(i), false);
  });
}

void storeByTma(Role& role, OpId id) {
  const TmaStore& store = role.tileKernel.tmaStores.stores.at(id);
  Code& code = role.code;
  const Access access = Access::of(role.fn.op(id));
  const Tile tile = role.get(access.value, role.layouts.of(access.value));
  // The staging area must be free. And if this store may follow itself, from another warp, the last must have landed.
  code.emit("{}cp.async.bulk.wait_group{} 0", code.guard(role.threads.elect()), store.mayFollowItself ? "" : ".read");
  store.mayFollowItself ? role.threads.barrier() : role.threads.warpBarrier();

  Operand isClipped = truth(false);
  for (const TmaBox::Axis& axis : store.box.axes) {
    isClipped = code.bitOr(isClipped, code.less(imm64(0), role.scalar(access.box[axis.axis].begin)));
  }
  code.when(isClipped, [&] { gpu::store(role, id, tile.layout); });
  code.when(code.invert(isClipped), [&] { copyOut(role, id, store, tile); });
}

void finishTmaStores(Role& role) {
  // Only shared memory must outlast the copies. The launch as a whole waits for their writes.
  if (!role.tileKernel.tmaStores.stores.empty())
    role.code.emit("{}cp.async.bulk.wait_group.read 0", role.code.guard(role.threads.elect()));
}

}  // namespace despina::gpu
