#include "ir/combiner.h"

#include <algorithm>
#include <limits>

#include "ir/element.h"

namespace despina::ir {

std::optional<OpKind> simpleCombiner(const Function& fn, const Op& reduceOrScan) {
  if (reduceOrScan.operands.size() != 1) return std::nullopt;
  const BlockId region = reduceOrScan.regions[0];
  const Values& arguments = fn.block(region).arguments;
  const Op* op = fn.definer(fn.yielded(region)[0]);
  if (!op || !std::is_permutation(op->operands.begin(), op->operands.end(), arguments.begin(), arguments.end())) {
    return std::nullopt;
  }
  switch (op->kind) {
    case OpKind::Add:
    case OpKind::Mul:
    case OpKind::And:
    case OpKind::Or:
    case OpKind::Xor: return op->kind;
    case OpKind::Min:
    case OpKind::Max: return op->arithmetic().propagateNan ? std::nullopt : std::optional(op->kind);
    default: return std::nullopt;
  }
}

uint64_t identityOf(OpKind combiner, DType type) {
  if (isFloat(type)) {
    if (combiner == OpKind::Add) return encodeFloat(type, -0.0);
    return encodeFloat(type, combiner == OpKind::Mul ? 1.0 : std::numeric_limits<double>::quiet_NaN());
  }
  const uint64_t ones = encodeInteger(type, -1);
  const uint64_t largest = isSigned(type) ? ones >> 1 : ones;
  switch (combiner) {
    case OpKind::Mul: return 1;
    case OpKind::And: return ones;
    case OpKind::Min: return largest;
    case OpKind::Max: return ones - largest;
    default: return 0;
  }
}

}  // namespace despina::ir
