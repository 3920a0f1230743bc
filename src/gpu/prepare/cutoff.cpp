#include "gpu/prepare/cutoff.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "gpu/layout.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// These keep the arithmetic of `ReachWriter` from wrapping.
constexpr int64_t kSteepest = 1 << 20;
constexpr int64_t kLargestBound = 1 << 30;
/// Deeper than any bound that people write; it limits the work.
constexpr int kMostBoundDepth = 10;

/// The only branch of a block that does anything, if just one of its sides does, and nothing else in the block.
OpId guardOf(const Function& fn, BlockId block) {
  std::vector<OpId> needed = fn.block(block).ops;
  std::erase_if(needed, [&](OpId id) { return fn.op(id).kind == OpKind::Yield || !fn.mustRun(id); });
  if (needed.size() != 1 || fn.op(needed[0]).kind != OpKind::If) return kNoOp;
  const auto isEmpty = [&](BlockId region) { return fn.block(region).ops.size() == 1; };
  return std::ranges::any_of(fn.op(needed[0]).regions, isEmpty) ? needed[0] : kNoOp;
}

bool worksIfTrue(const Function& fn, OpId guard) { return fn.block(fn.op(guard).regions[0]).ops.size() > 1; }
BlockId workOf(const Function& fn, OpId guard) { return fn.op(guard).regions[worksIfTrue(fn, guard) ? 0 : 1]; }

/// The grid's axes that a value depends on, as bits; nothing if another program could not work it out.
std::optional<unsigned> axesBehind(const AnalyzedKernel& kernel, ValueId value) {
  unsigned axes = 0;
  for (const OpId id : kernel.operationsBehind(value)) {
    const Op& op = kernel.fn.op(id);
    const bool isRepeatable = op.kind == OpKind::Load ? kernel.isStable(id) : !kernel.fn.hasEffects(id);
    if (!isRepeatable || !op.regions.empty() || !kernel.fn.type(op.result()).isScalar()) return {};
    if (op.kind == OpKind::ProgramId) axes |= 1U << op.grid().axis;
  }
  return axes;
}

/// A comparison that every live program passes, `low < high` or `low <= high`, and that later ids get no nearer to.
struct Bound {
  ValueId low;
  ValueId high;
  bool isStrict;
  /// How much each value on the way rises from one id to the next, unless it wraps.
  std::map<ValueId, int64_t> slopes;
};

class BoundFinder {
 public:
  BoundFinder(const AnalyzedKernel& kernel, int axis) : kernel_(kernel), fn_(kernel.fn), axis_(axis) {}

  std::optional<Bound> find(OpId guard) { return implied(fn_.op(guard).condition(), worksIfTrue(fn_, guard), 0); }

 private:
  std::optional<Bound> implied(ValueId condition, bool isTrue, int depth) {
    const Op* op = fn_.definer(condition);
    if (!op || ++depth > kMostBoundDepth) return {};
    if (op->kind == OpKind::Xor && fn_.constantBits(op->rhs()) == 1) return implied(op->lhs(), !isTrue, depth);
    if (op->kind == (isTrue ? OpKind::And : OpKind::Or)) {
      const std::optional<Bound> first = implied(op->lhs(), isTrue, depth);
      return first ? first : implied(op->rhs(), isTrue, depth);
    }
    if (op->kind != OpKind::Lt && op->kind != OpKind::Le) return {};
    Bound bound{op->operands[isTrue ? 0 : 1], op->operands[isTrue ? 1 : 0], (op->kind == OpKind::Lt) == isTrue};
    const std::optional<int64_t> low = record(bound, bound.low, depth);
    const std::optional<int64_t> high = record(bound, bound.high, depth);
    return low && high && *low > *high ? std::optional(bound) : std::nullopt;
  }

  /// Only what is compared or widened needs watching: wrapping on the way there cancels out.
  std::optional<int64_t> record(Bound& bound, ValueId value, int depth) {
    const std::optional<int64_t> slope = slopeOf(bound, value, depth);
    if (slope) bound.slopes[value] = *slope;
    return slope;
  }

  std::optional<int64_t> slopeOf(Bound& bound, ValueId value, int depth) {
    if (fn_.dtype(value) != DType::I32 && fn_.dtype(value) != DType::I64) return {};
    if ((axesBehind(kernel_, value).value_or(~0U) & 1U << axis_) == 0) return 0;
    const Op& op = *fn_.definer(value);
    if (op.kind == OpKind::ProgramId) return 1;
    if (++depth > kMostBoundDepth) return {};
    if (op.kind == OpKind::Cast) return record(bound, op.source(), depth);
    if (op.kind == OpKind::Hint) return slopeOf(bound, op.source(), depth);
    if (op.kind != OpKind::Add && op.kind != OpKind::Sub && op.kind != OpKind::Mul) return {};
    const std::optional<int64_t> a = slopeOf(bound, op.lhs(), depth);
    const std::optional<int64_t> b = slopeOf(bound, op.rhs(), depth);
    if (!a || !b) return {};
    int64_t slope = op.kind == OpKind::Add ? *a + *b : *a - *b;
    if (op.kind == OpKind::Mul) {
      const std::optional<int64_t> factor = fn_.constantInteger(op.operands[*a == 0 ? 0 : 1]);
      if (!factor || *factor < -kSteepest || *factor > kSteepest) return {};
      slope = (*a + *b) * *factor;
    }
    return std::abs(slope) <= kSteepest ? std::optional(slope) : std::nullopt;
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  int axis_;
};

/// Repeats what the first program of a group does on its way through the guards.
class ReachWriter {
 public:
  ReachWriter(const AnalyzedKernel& kernel, const Cutoff& cutoff, Builder& out, ValueId group, ValueId size)
      : kernel_(kernel), cutoff_(cutoff), out_(out), cloner_(out), group_(group), size_(size) {}

  ValueId write(size_t level = 0) {
    const OpId guard = cutoff_.guards[level];
    const ValueId condition = repeat(kernel_.fn.op(guard).condition());
    if (level + 1 == cutoff_.guards.size()) return solve(BoundFinder(kernel_, cutoff_.axis).find(guard).value());

    // The next guard may read memory that is only there if this one is passed.
    std::vector<BlockId> sides{out_.region([&] { return Values{write(level + 1)}; }),
                               out_.region([&] { return Values{out_.integer({DType::U32}, 0)}; })};
    if (!worksIfTrue(kernel_.fn, guard)) std::swap(sides[0], sides[1]);
    return out_.fn.op(out_.create(OpKind::If, {condition}, {{DType::U32}}, {}, sides)).result();
  }

 private:
  ValueId repeat(ValueId value) {
    for (const OpId id : kernel_.operationsBehind(value)) {
      const Op& op = kernel_.fn.op(id);
      if (cloner_[op.result()] != op.result()) continue;
      if (op.kind != OpKind::ProgramId) {
        cloner_.clone({id});
      } else {
        cloner_.map(op.result(), op.grid().axis == cutoff_.groupAxis ? group_ : out_.integer({DType::I32}, 0));
      }
    }
    return cloner_[value];
  }

  ValueId number(int64_t value) { return out_.integer({DType::I64}, value); }
  ValueId atFirst(ValueId value) { return out_.cast(cloner_[value], DType::I64); }

  ValueId isModest(ValueId value) {
    return out_.binary(OpKind::Lt, out_.bitcast(out_.binary(OpKind::Add, value, number(kLargestBound)), DType::U64),
                       out_.integer({DType::U64}, 2 * kLargestBound));
  }

  /// Where a value might wrap within the grid, later programs could be live again, so all of them are kept.
  ValueId solve(const Bound& bound) {
    const ValueId size = out_.cast(size_, DType::I64);
    ValueId isSteady = out_.boolean(true);
    for (const auto& [value, slope] : bound.slopes) {
      const ValueId atEnd = out_.binary(OpKind::Add, atFirst(value), out_.binary(OpKind::Mul, size, number(slope)));
      isSteady =
          out_.binary(OpKind::And, isSteady, out_.binary(OpKind::And, isModest(atFirst(value)), isModest(atEnd)));
    }
    const int64_t slope = bound.slopes.at(bound.low) - bound.slopes.at(bound.high);
    const ValueId gap = out_.binary(OpKind::Sub, atFirst(bound.high), atFirst(bound.low));
    const ValueId padded = out_.binary(OpKind::Add, gap, number(slope - (bound.isStrict ? 1 : 0)));
    const ValueId reach = out_.binary(OpKind::Div, out_.cast(out_.binary(OpKind::Max, padded, number(0)), DType::U32),
                                      out_.integer({DType::U32}, slope));
    return out_.select(isSteady, out_.binary(OpKind::Min, reach, size_), size_);
  }

  const AnalyzedKernel& kernel_;
  const Cutoff& cutoff_;
  Builder& out_;
  Cloner cloner_;
  ValueId group_;
  ValueId size_;
};

}  // namespace

std::optional<Cutoff> Cutoff::of(const AnalyzedKernel& kernel) {
  const Function& fn = kernel.fn;
  Cutoff cutoff;
  unsigned outerAxes = 0;
  for (OpId guard = guardOf(fn, Function::body()); guard != kNoOp; guard = guardOf(fn, workOf(fn, guard))) {
    const std::optional<unsigned> axes = axesBehind(kernel, fn.op(guard).condition());
    if (!axes) return {};
    cutoff.guards.push_back(guard);
    for (cutoff.axis = 0; cutoff.axis < 3; ++cutoff.axis) {
      const unsigned own = 1U << cutoff.axis;
      const unsigned others = (outerAxes | *axes) & ~own;
      if ((outerAxes & own) != 0 || std::popcount(others) > 1 || !BoundFinder(kernel, cutoff.axis).find(guard))
        continue;
      cutoff.groupAxis = others == 0 ? -1 : log2(others);
      return cutoff;
    }
    outerAxes |= *axes;
  }
  return {};
}

ValueId Cutoff::emitReach(const AnalyzedKernel& kernel, Builder& out, ValueId group, ValueId size) const {
  return ReachWriter(kernel, *this, out, group, size).write();
}

}  // namespace despina::gpu
