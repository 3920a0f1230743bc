#include "gpu/prepare/guard.h"

#include <utility>

namespace despina::gpu {

using namespace ir;

namespace {

/// Deeper than any mask or index that people write; it bounds the work.
constexpr int kMostGuardDepth = 12;

}  // namespace

bool Guard::require(ValueId mask, int depth) {
  if (fn_.type(mask).isScalar()) {
    need(mask);
    return true;
  }
  const Op* op = fn_.definer(mask);
  if (!op || ++depth > kMostGuardDepth) return false;
  if (op->kind == OpKind::View) return require(op->source(), depth);
  if (op->kind == OpKind::And) return require(op->lhs(), depth) && require(op->rhs(), depth);
  if (op->kind != OpKind::Lt && op->kind != OpKind::Le) return false;
  const std::optional<Interval> left = bounds(op->lhs(), depth);
  const std::optional<Interval> right = bounds(op->rhs(), depth);
  if (left && right) need(out_.binary(op->kind, left->high, right->low));
  return left && right;
}

/// Whether its bounds are those of 32-bit values as they stand, with no arithmetic that could have wrapped.
bool Guard::isSettled(ValueId value) const {
  const Op* op = fn_.definer(value);
  const bool isSum = op && !fn_.type(value).isScalar() && (op->kind == OpKind::Add || op->kind == OpKind::Sub);
  return fn_.dtype(value) == DType::I32 && !isSum;
}

std::optional<Guard::Interval> Guard::bounds(ValueId value, int depth) {
  if (fn_.dtype(value) != DType::I32 && fn_.dtype(value) != DType::I64) return {};
  const std::optional<Interval> found = unwrappedBounds(value, depth + 1);
  if (found && !isSettled(value)) {
    need(out_.binary(OpKind::Le, number(INT32_MIN), found->low));
    need(out_.binary(OpKind::Le, found->high, number(INT32_MAX)));
  }
  return found;
}

std::optional<Guard::Interval> Guard::unwrappedBounds(ValueId value, int depth) {
  if (const std::optional<int64_t> constant = fn_.constantInteger(value))
    return Interval{number(*constant), number(*constant)};
  if (fn_.type(value).isScalar()) return Interval{out_.cast(value, DType::I64), out_.cast(value, DType::I64)};
  const Op* op = fn_.definer(value);
  if (!op || depth > kMostGuardDepth) return {};
  switch (op->kind) {
    case OpKind::Iota: return Interval{number(0), number(fn_.shape(value)[0] - 1)};
    case OpKind::View:
    case OpKind::Hint:
    case OpKind::Cast: return bounds(op->source(), depth);
    case OpKind::Add:
    case OpKind::Sub:
    case OpKind::Rem: {
      const std::optional<Interval> a = bounds(op->lhs(), depth);
      std::optional<Interval> b = bounds(op->rhs(), depth);
      if (!a || !b) return {};
      if (op->kind == OpKind::Rem) {
        // Indices are wrapped for the sake of the last tile, and in the others that changes nothing.
        need(out_.binary(OpKind::Le, number(0), a->low));
        need(out_.binary(OpKind::Lt, a->high, b->low));
        return a;
      }
      if (op->kind == OpKind::Sub) std::swap(b->low, b->high);
      return Interval{out_.binary(op->kind, a->low, b->low), out_.binary(op->kind, a->high, b->high)};
    }
    default: return {};
  }
}

}  // namespace despina::gpu
