#include "gpu/prepare/legalize.h"

#include "gpu/plan/dots.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// `x` as its leading bits, which tf32 holds exactly, and the rest.
std::pair<ValueId, ValueId> splitForTf32(Builder& out, ValueId x) {
  const Type bits = out.fn.type(x).with(DType::U32);
  const ValueId high =
      out.bitcast(out.binary(OpKind::And, out.bitcast(x, DType::U32), out.constant(bits, 0xFFFFE000)), DType::F32);
  return {high, out.binary(OpKind::Sub, x, high)};
}

void expandTf32x3(Op& op, Builder& out) {
  const Type& type = out.fn.type(op.result());
  const auto [aHigh, aLow] = splitForTf32(out, op.operands[0]);
  const auto [bHigh, bLow] = splitForTf32(out, op.operands[1]);
  op.attributes.precision = Precision::Tf32;
  const ValueId zero = out.constant(type, 0);
  ValueId small = out.emit(OpKind::Dot, {aLow, bHigh, zero}, type, op.attributes);
  small = out.emit(OpKind::Dot, {aHigh, bLow, small}, type, op.attributes);
  // An infinite operand leaves NaN in its rest, which must not spoil the infinite product.
  small = out.select(out.binary(OpKind::Eq, small, small), small, zero);
  forward(op,
          out.binary(OpKind::Add, out.emit(OpKind::Dot, {aHigh, bHigh, small}, type, op.attributes), op.operands[2]));
}

void legalize(Op& op, Builder& out, int architecture) {
  const Function& fn = out.fn;
  const DType operandType = fn.dtype(op.operands[0]);
  const Type& type = fn.type(op.result());
  if (isFloat(type.dtype) && bitWidth(type.dtype) < 32) {
    const OpId wide = out.create(OpKind::Dot, {op.operands[0], op.operands[1], out.cast(op.operands[2], DType::F32)},
                                 {type.with(DType::F32)}, op.attributes);
    out.fn.block(out.block).ops.pop_back();
    legalize(out.fn.op(wide), out, architecture);
    out.append(wide);
    return forward(op, out.cast(fn.op(wide).result(), type.dtype));
  }
  if (operandType == DType::F32 && op.attributes.precision == Precision::Tf32x3) return expandTf32x3(op, out);
  if (isFloat(operandType) && bitWidth(operandType) == 8 && !fitsWgmma(fn, op, architecture)) {
    for (const int side : {0, 1}) op.operands[side] = out.cast(op.operands[side], DType::F16);
  }
}

}  // namespace

void legalizeDots(Function& fn, int architecture) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    if (fn.op(id).kind == OpKind::Dot) legalize(fn.op(id), out, architecture);
  });
}

}  // namespace despina::gpu
