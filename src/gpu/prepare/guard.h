#pragma once

#include <optional>

#include "ir/builder.h"

namespace despina::gpu {

/// Emits scalars that tell at run time what holds for a whole tile, by interval arithmetic in 64 bits.
class Guard {
 public:
  struct Interval {
    ir::ValueId low;
    ir::ValueId high;
  };

  explicit Guard(ir::Builder& out) : out_(out), fn_(out.fn), holds_(out.boolean(true)) {}

  /// True only if all that was required is, and all bounds are right.
  ir::ValueId holds() const { return holds_; }
  /// Requires all of a mask, or a scalar, to be true. Fails if it has a form that scalars cannot follow.
  bool require(ir::ValueId mask, int depth = 0);
  /// For integers that fit in 32 bits, so that no sum of two can wrap.
  std::optional<Interval> bounds(ir::ValueId value, int depth = 0);

 private:
  void need(ir::ValueId condition) { holds_ = out_.binary(ir::OpKind::And, holds_, condition); }
  ir::ValueId number(int64_t value) { return out_.integer({DType::I64}, value); }
  bool isSettled(ir::ValueId value) const;
  std::optional<Interval> unwrappedBounds(ir::ValueId value, int depth);

  ir::Builder& out_;
  const ir::Function& fn_;
  ir::ValueId holds_;
};

}  // namespace despina::gpu
