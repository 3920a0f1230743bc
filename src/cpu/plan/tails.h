#pragma once

#include <optional>

#include "cpu/plan/order.h"

namespace despina::cpu {

/// An index along an axis, not clamped: `value - origin + plus`, of signed scalars or constants. With an origin, which
/// is an i32, it lies past the end of the axis if counting from there to that end would wrap round.
struct Bound {
  ir::ValueId value;
  ir::ValueId origin = ir::kNoValue;
  int plus = 0;

  bool operator==(const Bound&) const = default;
};

/// Finds where tiles stop varying. A row of 5,120 is loaded as a tile of 8,192, whose last 3,072 elements all hold
/// `other`. Whatever is computed from it element by element has such a *tail* too, and a reduction needs to see only
/// the first element of that.
class Tails {
 public:
  /// The tail starts at the greatest of them, or at 0 if there are none.
  using Starts = std::vector<Bound>;

  Tails(const ir::Function& fn, const Order& order);

  /// The tail of a `reduce`'s operand along its axis, if it has one and the combination can take it in at once.
  std::optional<Starts> ofReduction(const ir::Op& op) const;

 private:
  std::optional<Starts> of(ir::ValueId value, int axis) const;
  std::optional<Starts> find(const ir::Op& op, int axis) const;
  std::optional<Starts> findInComparison(const ir::Op& op, int axis) const;
  std::optional<ir::ValueId> originOfCount(ir::ValueId tile, int axis) const;

  const ir::Function& fn_;
  IdMap<ir::ValueId, std::vector<std::optional<Starts>>> starts_;
};

}  // namespace despina::cpu
