#pragma once

#include <map>
#include <optional>

#include "cpu/lower/buffer.h"
#include "cpu/plan/demand.h"
#include "cpu/plan/prefetch.h"
#include "cpu/run/manifest.h"

namespace despina::cpu {

/// What the parts of the lowering share while they write one program.
class Context {
 public:
  Context(const ir::Function& fn, Module& module);

  const ir::Function& fn;
  const analysis::Structure structure;
  const Order order;
  const Tails tails;
  const Demand demand;
  const Fusion fusion;
  PrefetchPlan prefetchPlan;
  const Target& target;

  Code code;
  const Reg frame;
  const Reg arenaBase;
  Arena arena;
  Manifest manifest;
  /// Of the operation being lowered.
  int position = 0;

  // ---- Scalars

  using Scalars = std::map<ir::ValueId, Reg>;

  void bind(ir::ValueId value, Reg reg) { scalars_[value] = std::move(reg); }
  /// Works it out on the spot if its definition is still to come (see Order::isComputableAt).
  Reg scalar(ir::ValueId value);
  /// What it would be if the values in `assumed` were so. Adds what it works out to them.
  Reg scalarAssuming(ir::ValueId value, Scalars& assumed);
  /// A `Source` operation other than `iota`, or an element-wise one.
  Reg compute(const ir::Op& op, const Regs& operands);

  /// The place in the grid of the program after this one.
  Reg nextProgramId(int axis);

  // ---- Tiles

  /// Null for a tile that is fused, or not computed yet.
  const Buffer* buffer(ir::ValueId tile) const;
  void bind(ir::ValueId tile, Buffer buffer) { buffers_[tile] = std::move(buffer); }
  /// Says where a kept tile is to be computed, which saves copying it there.
  void setHome(ir::ValueId tile, Buffer buffer) { homes_[tile] = std::move(buffer); }
  /// The row-major buffer in which to compute a result.
  Buffer homeOf(ir::ValueId result);
  /// True if the tile is all zeros, whatever its buffer holds. Only a `dot` is given such a carried tile.
  Reg isZeroUnwritten(ir::ValueId tile) const;
  void setZeroUnwritten(ir::ValueId tile, Reg condition) { unwritten_[tile] = std::move(condition); }
  /// Room that lasts until the position `lastUse`, and at least through the current operation.
  Reg allocate(int64_t bytes, int lastUse = 0);
  Buffer allocate(const ir::Type& type, int lastUse = 0);

  /// How much of a tile must be computed along each axis.
  Regs extents(const ir::Shape& shape, const std::optional<Demand::Ends>& ends);
  Regs extents(ir::ValueId tile) { return extents(fn.shape(tile), demand.of(tile)); }

  // ---- The host

  /// Reads a member of the Frame, given its offset.
  Reg frameMember(Kind kind, size_t offset) {
    return code.load(kind, 1, code.advance(frame, static_cast<int64_t>(offset)));
  }

 private:
  Reg callMath(const ir::Op& op, const Regs& operands);
  Reg indexOf(const Bound& bound, int64_t size);

  IdMap<ir::ValueId, std::optional<Reg>> scalars_;
  IdMap<ir::ValueId, std::optional<Buffer>> buffers_;
  IdMap<ir::ValueId, std::optional<Buffer>> homes_;
  Scalars unwritten_;
  /// Read on entry, where LLVM can see that they never change.
  Regs programId_;
  Regs gridSize_;
};

}  // namespace despina::cpu
