#pragma once

#include <functional>
#include <map>

#include "ir/builder.h"
#include "passes/fusion/variation.h"

namespace despina::passes::fusion {

/// Gives what stands for a value of the source in the fused kernel.
using Lookup = std::function<ir::ValueId(ir::ValueId)>;

/// One i32 scalar for each direction; kNoValue counts as 0.
using Indices = std::array<ir::ValueId, kMostDirections>;

/// Computes the polynomial in `dtype`.
ir::ValueId evaluate(ir::Builder& out, const Polynomial& polynomial, DType dtype, const Lookup& lookup);

/// `value + amount`, where an amount is in bytes for a pointer.
ir::ValueId advance(ir::Builder& out, ir::ValueId value, ir::ValueId amount);
inline DType amountTypeOf(DType dtype) { return dtype == DType::Pointer ? DType::I64 : dtype; }

/// Computes values of the source again, on demand, with all that they need and `known` does not give.
class Recomputer {
 public:
  /// `known` gives kNoValue for what is to be recomputed.
  Recomputer(const Source& source, ir::Builder out, Lookup known)
      : source_(source), out_(out), known_(std::move(known)) {}

  /// For a member of the group, given the leader's values and the member's place.
  static Recomputer forMember(const Variation& variation, ir::Builder out, const Lookup& leader, Indices place);

  ir::ValueId operator()(ir::ValueId value);
  /// Runs the operation itself, even if its results are known.
  ir::Values repeat(ir::OpId id);

 private:
  const Source& source_;
  ir::Builder out_;
  Lookup known_;
  std::map<ir::ValueId, ir::ValueId> made_;
};

}  // namespace despina::passes::fusion
