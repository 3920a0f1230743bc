#pragma once

#include <optional>

#include "ir/function.h"

namespace despina::ir {

/// The kind of the single `add`, `mul`, `min`, `max`, `and`, `or` or `xor` that makes up the region of a `reduce` or
/// `scan` of one tile. A `min` or `max` that propagates NaN does not count.
std::optional<OpKind> simpleCombiner(const Function& fn, const Op& reduceOrScan);

/// The bits that leave any other element unchanged under such a combination. For a float `min` or `max` that is NaN.
uint64_t identityOf(OpKind combiner, DType type);

/// Whether the region of a `reduce` or a `scan` may hold such an operation.
inline bool suitsCombiner(OpKind kind) {
  return isElementwise(kind) || kind == OpKind::Constant || kind == OpKind::InlineAsm || kind == OpKind::Yield;
}

}  // namespace despina::ir
