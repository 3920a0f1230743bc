#pragma once

#include <optional>

#include "cpu/plan/tails.h"

namespace despina::cpu {

/// Which part of each tile anything depends on. A store that is masked at `n` needs its value only below `n`, and that
/// travels back through arithmetic, views, `dot` and carried values. A reduction needs its operand only up to the start
/// of its tail. The rest of a tile is never computed, and its place in a buffer holds rubbish.
class Demand {
 public:
  /// The needed part of an axis is what lies below `at`; if `isInclusive`, also the element there, or else the first.
  struct Limit {
    Bound at;  ///< can be worked out where the tile is defined
    bool isInclusive = false;

    bool operator==(const Limit&) const = default;
  };
  /// The greatest counts. With none, all of the axis is needed.
  using End = std::vector<Limit>;
  /// One for each axis.
  using Ends = std::vector<End>;

  Demand(const ir::Function& fn, const analysis::Structure& structure, const Order& order, const Tails& tails);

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
  const Tails& tails_;
  IdMap<ir::ValueId, std::optional<Ends>> ends_;
  bool changed_ = false;
};

}  // namespace despina::cpu
