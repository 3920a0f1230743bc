#include "passes/narrow.h"

#include <algorithm>
#include <utility>

#include "analysis/integers.h"
#include "ir/element.h"
#include "ir/rewrite.h"

namespace despina::passes {

using namespace ir;

namespace {

/// How far back a cast is pushed through arithmetic; it bounds the work.
constexpr int kMostNarrowedDepth = 6;

class Narrower {
 public:
  explicit Narrower(Function& fn) : fn_(fn), structure_(fn), integers_(fn, structure_) {}

  void run() {
    // Nothing is replaced until all is judged, so that the analyses hold.
    forEachOp(fn_, [&](OpId id, Builder& out) {
      const Op& op = fn_.op(id);
      if (op.kind == OpKind::For) return narrowCount(id, out);
      const bool orders = op.kind == OpKind::Lt || op.kind == OpKind::Le;
      if (!isElementwise(op.kind) || !(orders || fn_.type(op.result()).isScalar())) return;
      if (const ValueId simpler = simplerThan(op, out); simpler != kNoValue) replacements_.emplace_back(id, simpler);
    });
    for (const auto& [id, value] : replacements_) forward(fn_.op(id), value);
    for (const auto& [loop, count] : counts_) setCount(loop, count);
  }

 private:
  bool fit(const Values& values, DType dtype) {
    return std::ranges::all_of(values, [&](ValueId value) { return integers_.range(value).fits(dtype); });
  }

  /// The low bits of `value`, computed in 32 bits from as far back as is easy.
  ValueId lowHalf(ValueId value, DType dtype, Builder& out, int depth = 0) {
    const Op* op = fn_.definer(value);
    if (!op || fn_.dtype(value) != DType::I64 || depth == kMostNarrowedDepth) return out.cast(value, dtype);
    const auto operand = [&](int i) { return lowHalf(op->operands[i], dtype, out, depth + 1); };
    if (op->kind == OpKind::Select) {
      const ValueId ifTrue = operand(1);
      return out.select(op->operands[0], ifTrue, operand(2));
    }
    const bool wraps = op->kind == OpKind::Add || op->kind == OpKind::Sub || op->kind == OpKind::Mul;
    const bool chooses = op->kind == OpKind::Min || op->kind == OpKind::Max;
    if (!wraps && !(chooses && fit(op->operands, dtype))) return out.cast(value, dtype);
    const ValueId left = operand(0);
    return out.binary(op->kind, left, operand(1));
  }

  ValueId simplerThan(const Op& op, Builder& out) {
    if (op.kind == OpKind::Lt || op.kind == OpKind::Le) {
      const analysis::Range outcome = integers_.range(op.result());
      return outcome.low == outcome.high ? out.boolean(outcome.low == 1, fn_.shape(op.result())) : kNoValue;
    }
    if (!isSigned(fn_.dtype(op.result()))) return kNoValue;
    if (op.kind == OpKind::Abs && integers_.range(op.operands[0]).isNonNegative()) return op.operands[0];
    if ((op.kind != OpKind::Div && op.kind != OpKind::Rem) || fn_.dtype(op.result()) != DType::I64) return kNoValue;
    const DType dtype = fit(op.operands, DType::U32) ? DType::U32 : DType::I32;
    const bool mayOverflow =
        integers_.range(op.operands[0]).low == INT32_MIN && integers_.range(op.operands[1]).low < 0;
    if (!fit(op.operands, dtype) || mayOverflow) return kNoValue;
    const ValueId dividend = lowHalf(op.operands[0], dtype, out);
    return out.cast(out.binary(op.kind, dividend, lowHalf(op.operands[1], dtype, out)), DType::I64);
  }

  void narrowCount(OpId loop, Builder& out) {
    ValueId count = fn_.op(loop).operands[0];
    const analysis::Range range = integers_.range(count);
    if (fn_.dtype(count) != DType::I64 || range.high > INT32_MAX) return;
    if (range.low < INT32_MIN) count = out.binary(OpKind::Max, count, out.integer({DType::I64}, 0));
    counts_.emplace_back(loop, lowHalf(count, DType::I32, out));
  }

  void setCount(OpId loop, ValueId count) {
    Op& op = fn_.op(loop);
    op.operands[0] = count;
    Block& body = fn_.block(op.regions[0]);
    const ValueId counter = body.arguments[0];
    fn_.setType(counter, {DType::I32});
    const std::vector<OpId> ops = std::exchange(body.ops, {});
    Builder out(fn_, op.regions[0], op.location);
    const ValueId extended = out.cast(counter, DType::I64);
    const OpId extension = body.ops.back();
    for (const OpId id : ops) out.append(id);
    fn_.walk(op.regions[0], [&](OpId id) {
      if (id != extension) std::ranges::replace(fn_.op(id).operands, counter, extended);
    });
  }

  Function& fn_;
  analysis::Structure structure_;
  analysis::Integers integers_;
  std::vector<std::pair<OpId, ValueId>> replacements_;
  std::vector<std::pair<OpId, ValueId>> counts_;
};

}  // namespace

void narrowScalars(Function& fn) { Narrower(fn).run(); }

void foldDifferences(Function& fn) {
  const analysis::Structure structure(fn);
  analysis::Integers integers(fn, structure);
  fn.walk(Function::body(), [&](OpId id) {
    Op& op = fn.op(id);
    if (op.kind != OpKind::Sub || !fn.type(op.result()).isScalar() || !isInteger(fn.dtype(op.result()))) return;
    if (const std::optional<int64_t> constant = integers.congruent(op.result()).constant())
      replace(op, OpKind::Constant, {}, ConstantAttributes{.bits = encodeInteger(fn.dtype(op.result()), *constant)});
  });
}

}  // namespace despina::passes
