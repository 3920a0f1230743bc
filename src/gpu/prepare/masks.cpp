#include "gpu/prepare/masks.h"

#include <optional>

#include "gpu/analysis/kernel.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Deeper than any mask that people write; it bounds the work.
constexpr int kMostMaskDepth = 12;

/// Emits a scalar that is true only if all of a mask is, by interval arithmetic in 64 bits.
class MaskProver {
 public:
  explicit MaskProver(Builder& out) : out_(out), fn_(out.fn), holds_(out.boolean(true)) {}

  std::optional<ValueId> prove(ValueId mask) { return require(mask, 0) ? std::optional(holds_) : std::nullopt; }

 private:
  struct Interval {
    ValueId low;
    ValueId high;
  };

  void need(ValueId condition) { holds_ = out_.binary(OpKind::And, holds_, condition); }
  ValueId number(int64_t value) { return out_.integer({DType::I64}, value); }

  bool require(ValueId mask, int depth) {
    if (fn_.type(mask).isScalar()) return need(mask), true;
    const Op* op = fn_.definer(mask);
    if (!op || ++depth > kMostMaskDepth) return false;
    if (op->kind == OpKind::View) return require(op->source(), depth);
    if (op->kind == OpKind::And) return require(op->lhs(), depth) && require(op->rhs(), depth);
    if (op->kind != OpKind::Lt && op->kind != OpKind::Le) return false;
    const std::optional<Interval> left = bounds(op->lhs(), depth);
    const std::optional<Interval> right = bounds(op->rhs(), depth);
    if (left && right) need(out_.binary(op->kind, left->high, right->low));
    return left && right;
  }

  /// Whether its bounds are those of 32-bit values as they stand, with no arithmetic that could have wrapped.
  bool isSettled(ValueId value) const {
    const Op* op = fn_.definer(value);
    const bool isSum = op && !fn_.type(value).isScalar() && (op->kind == OpKind::Add || op->kind == OpKind::Sub);
    return fn_.dtype(value) == DType::I32 && !isSum;
  }

  /// For a value that fits in 32 bits, so that no sum of two can wrap.
  std::optional<Interval> bounds(ValueId value, int depth) {
    if (fn_.dtype(value) != DType::I32 && fn_.dtype(value) != DType::I64) return {};
    const std::optional<Interval> found = unwrappedBounds(value, depth + 1);
    if (found && !isSettled(value)) {
      need(out_.binary(OpKind::Le, number(INT32_MIN), found->low));
      need(out_.binary(OpKind::Le, found->high, number(INT32_MAX)));
    }
    return found;
  }

  std::optional<Interval> unwrappedBounds(ValueId value, int depth) {
    if (const std::optional<int64_t> constant = fn_.constantInteger(value))
      return Interval{number(*constant), number(*constant)};
    if (fn_.type(value).isScalar()) return Interval{out_.cast(value, DType::I64), out_.cast(value, DType::I64)};
    const Op* op = fn_.definer(value);
    if (!op || depth > kMostMaskDepth) return {};
    switch (op->kind) {
      case OpKind::Iota: return Interval{number(0), number(fn_.shape(value)[0] - 1)};
      case OpKind::View:
      case OpKind::Hint:
      case OpKind::Cast: return bounds(op->source(), depth);
      case OpKind::Add:
      case OpKind::Sub: {
        const std::optional<Interval> a = bounds(op->lhs(), depth);
        std::optional<Interval> b = bounds(op->rhs(), depth);
        if (!a || !b) return {};
        if (op->kind == OpKind::Sub) std::swap(b->low, b->high);
        return Interval{out_.binary(op->kind, a->low, b->low), out_.binary(op->kind, a->high, b->high)};
      }
      default: return {};
    }
  }

  Builder& out_;
  const Function& fn_;
  ValueId holds_;
};

}  // namespace

void skipIdleMasks(Function& fn) {
  IdMap<OpId, bool> isWanted;
  {
    const AnalyzedKernel kernel(fn);
    fn.walk(Function::body(), [&](OpId id) {
      const Op& op = fn.op(id);
      const OpId loop = kernel.loopOf(id);
      // A loop of a few steps is the author's own way to visit the diagonal.
      isWanted[id] = op.kind == OpKind::Select && loop != kNoOp && kernel.dotBehind(op.ifTrue()) != kNoOp &&
                     kernel.integers.range(fn.op(loop).tripCount()).high > 4 && !fn.op(loop).attributes.isBrief;
    });
  }
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    const std::optional<ValueId> isIdle = isWanted[id] ? MaskProver(out).prove(op.condition()) : std::nullopt;
    if (!isIdle) return;
    Builder skipped = out.at(fn.addBlock());
    skipped.yield({op.ifTrue()});
    Builder masked = out.at(fn.addBlock());
    masked.yield({masked.select(op.condition(), op.ifTrue(), op.ifFalse())});
    op = {OpKind::If, {*isIdle}, op.results, {skipped.block, masked.block}, {}, op.location};
  });
}

}  // namespace despina::gpu
