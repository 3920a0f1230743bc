#pragma once

#include <optional>

#include "cpu/plan/order.h"

namespace despina::cpu {

/// Which part of each tile anything depends on. A store that is masked at `n` needs its value only below `n`, and that
/// travels back through arithmetic, views, `dot` and carried values. The rest of a tile is never computed, and its
/// place in a buffer holds rubbish.
class Demand {
 public:
  /// Per axis: an i64 scalar, not clamped, at which the needed part ends; or kNoValue if all is needed. Each can be
  /// worked out where the tile is defined.
  using Ends = ir::Values;

  Demand(const ir::Function& fn, const analysis::Structure& structure, const Order& order);

  /// Nothing, if no element is needed.
  const std::optional<Ends>& of(ir::ValueId tile) const { return ends_[tile]; }
  /// The part of its operands that a `reduce` or `scan` works through.
  std::optional<Ends> ofCombination(const ir::Op& op) const;

 private:
  void visit(ir::OpId id);
  void visitAccess(const ir::Op& op);
  void visitDot(const ir::Op& op, const Ends& ends);
  void need(ir::ValueId value, Ends ends);
  void needAll(ir::ValueId value);
  std::optional<Ends> ofResults(const ir::Op& op) const;

  const ir::Function& fn_;
  const analysis::Structure& structure_;
  const Order& order_;
  IdMap<ir::ValueId, std::optional<Ends>> ends_;
  bool changed_ = false;
};

}  // namespace despina::cpu
