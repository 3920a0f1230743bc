#include "gpu/prepare/legalize.h"

#include <numeric>
#include "gpu/analysis/tensor_cores.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// `x` as its leading bits, which tf32 holds exactly, and the rest.
std::pair<ValueId, ValueId> splitForTf32(Builder& out, ValueId x) {
  const Type bits = out.fn.type(x).with(DType::U32);
  const ValueId high =
      out.bitcast(out.binary(OpKind::And, out.bitcast(x, DType::U32), out.constant(bits, kTf32Mask)), DType::F32);
  return {high, out.binary(OpKind::Sub, x, high)};
}

void expandTf32x3(Op& op, Builder& out) {
  const Type& type = out.fn.type(op.result());
  const auto [aHigh, aLow] = splitForTf32(out, op.lhs());
  const auto [bHigh, bLow] = splitForTf32(out, op.rhs());
  op.attributes = DotAttributes{Precision::Tf32};
  const ValueId zero = out.constant(type, 0);
  ValueId small = out.emit(OpKind::Dot, {aLow, bHigh, zero}, type, op.attributes);
  small = out.emit(OpKind::Dot, {aHigh, bLow, small}, type, op.attributes);
  // An infinite operand leaves NaN in its rest, which must not spoil the infinite product.
  small = out.select(out.binary(OpKind::Eq, small, small), small, zero);
  forward(op,
          out.binary(OpKind::Add, out.emit(OpKind::Dot, {aHigh, bHigh, small}, type, op.attributes), op.accumulator()));
}

void legalizeDot(Op& op, Builder& out) {
  const Function& fn = out.fn;
  const Type& type = fn.type(op.result());
  if (!isFloat(type.dtype) || bitWidth(type.dtype) >= 32) return;
  const ValueId wide = out.emit(OpKind::Dot, {op.lhs(), op.rhs(), out.cast(op.accumulator(), DType::F32)},
                                type.with(DType::F32), op.attributes);
  forward(op, out.cast(wide, type.dtype));
}

void repeatByView(Op& join, Builder& out) {
  std::vector<int> axes(out.fn.type(join.lhs()).rank());
  std::iota(axes.begin(), axes.end(), 0);
  forward(join, out.view(join.lhs(), out.fn.shape(join.result()), axes));
}

}  // namespace

void legalize(Function& fn) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind == OpKind::Dot) legalizeDot(op, out);
    if (op.kind == OpKind::Join && op.lhs() == op.rhs()) repeatByView(op, out);
  });
}

void expandTf32x3Dots(Function& fn, const Strategy& strategy) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind == OpKind::Dot && isTf32x3(fn, op) && strategy.isAsynchronous(fn, op)) expandTf32x3(op, out);
  });
}

void widenFp8Dots(Function& fn, const Strategy& strategy) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind != OpKind::Dot || op.isScaledDot() || strategy.isAsynchronous(fn, op) || strategy.suitsMma(fn, op))
      return;
    for (const int side : {0, 1}) {
      const DType type = fn.dtype(op.operands[side]);
      if (isFloat(type) && bitWidth(type) == 8) op.operands[side] = out.cast(op.operands[side], DType::F16);
    }
  });
}

}  // namespace despina::gpu
