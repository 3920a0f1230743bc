#include "gpu/prepare/scaled_dots.h"

#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Writes one operand in float32.
class ScaledOperand {
 public:
  ScaledOperand(Builder& out, int depthAxis) : out_(out), fn_(out.fn), depthAxis_(depthAxis) {}

  ValueId expand(ValueId operand, ValueId scales) {
    const ValueId values = isFloat(fn_.dtype(operand)) ? out_.cast(operand, DType::F32) : decodePairs(operand);
    const ValueId factors = isFloat(fn_.dtype(scales)) ? out_.cast(scales, DType::F32) : decodePowers(scales);
    const Shape shape = fn_.shape(values);
    const Shape runs = withRuns(fn_.shape(scales), shape[depthAxis_] / fn_.shape(scales)[depthAxis_]);
    const ValueId repeated = out_.view(factors, runs, {0, depthAxis_ == 0 ? 2 : 1});
    return out_.binary(OpKind::Mul, values, out_.reshape(repeated, shape));
  }

 private:
  /// With a new axis just after the depth.
  Shape withRuns(Shape shape, int64_t length) const {
    shape.insert(shape.begin() + depthAxis_ + 1, length);
    return shape;
  }

  ValueId apply(OpKind kind, ValueId value, int64_t number) {
    return out_.binary(kind, value, out_.integer(fn_.type(value), number));
  }

  ValueId decodePairs(ValueId bytes) {
    Shape shape = fn_.shape(bytes);
    const ValueId bits = out_.cast(bytes, DType::U32);
    const ValueId pairs = out_.emit(OpKind::Join, {decodeE2m1(bits), decodeE2m1(apply(OpKind::Shr, bits, 4))},
                                    {DType::F32, {shape[0], shape[1], 2}});
    const ValueId ordered = depthAxis_ == 0 ? out_.view(pairs, withRuns(shape, 2), {0, 2, 1}) : pairs;
    shape[depthAxis_] *= 2;
    return out_.reshape(ordered, shape);
  }

  /// Laid into a float32, an e2m1 number reads 2^126 too small.
  ValueId decodeE2m1(ValueId code) {
    const ValueId sign = apply(OpKind::Shl, apply(OpKind::And, code, 8), 28);
    const ValueId magnitude = apply(OpKind::Shl, apply(OpKind::And, code, 7), 22);
    const ValueId small = out_.bitcast(out_.binary(OpKind::Or, sign, magnitude), DType::F32);
    return out_.binary(OpKind::Mul, small, out_.floating(fn_.type(small), 0x1p126));
  }

  /// The lowest power is subnormal, and the highest code is NaN: both take the first bit of the mantissa.
  ValueId decodePowers(ValueId scales) {
    const ValueId exponent = out_.cast(scales, DType::U32);
    const ValueId bits = apply(OpKind::Shl, exponent, 23);
    const ValueId isExtreme = out_.binary(OpKind::Or, apply(OpKind::Eq, exponent, 0), apply(OpKind::Eq, exponent, 255));
    return out_.bitcast(out_.select(isExtreme, apply(OpKind::Or, bits, 1 << 22), bits), DType::F32);
  }

  Builder& out_;
  const Function& fn_;
  int depthAxis_;
};

}  // namespace

void expandScaledDots(Function& fn, const Strategy& strategy) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (!op.isScaledDot() || strategy.appliesScales(fn, op)) return;
    const ValueId lhs = out.cast(ScaledOperand(out, 1).expand(op.lhs(), op.lhsScales()), DType::BF16);
    const ValueId rhs = out.cast(ScaledOperand(out, 0).expand(op.rhs(), op.rhsScales()), DType::BF16);
    op.operands = {lhs, rhs, op.accumulator()};
  });
}

}  // namespace despina::gpu
