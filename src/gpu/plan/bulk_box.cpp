#include "gpu/plan/bulk_box.h"

#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

LaunchExpression fixed(int64_t value) { return {{{value}}}; }

std::optional<LaunchExpression> atLaunch(const Function& fn, const analysis::Polynomial& polynomial) {
  LaunchExpression expression;
  for (const analysis::Polynomial::Term& term : polynomial.terms()) {
    expression.terms.push_back({term.coefficient});
    for (const ValueId factor : term.factors) {
      const std::optional<int> parameter = fn.parameterIndex(factor);
      if (!parameter || !isInteger(fn.dtype(factor))) return std::nullopt;
      expression.terms.back().parameters.push_back(*parameter);
    }
  }
  return expression;
}

}  // namespace

std::optional<BulkBox> BulkBox::of(const Kernel& kernel, OpId access, const AccessPattern& pattern) {
  const Function& fn = kernel.fn;
  analysis::Integers& integers = kernel.integers;
  const Access operands = Access::of(fn.op(access));
  const Shape& shape = fn.shape(operands.value);
  const bool isLoad = fn.op(access).kind == OpKind::Load;
  if (operands.box.empty() || !fn.type(operands.pointer).isScalar() || !fn.type(operands.mask).isScalar()) return {};
  if (pattern.vector * pattern.elementBytes != kVectorBytes) return {};
  if (isLoad && fn.constantBits(operands.value) != 0) return {};

  BulkBox box{.axes = {Axis{pattern.innerAxis}, Axis{-1}}, .elementBytes = pattern.elementBytes};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || axis == pattern.innerAxis) continue;
    if (box.axes[1].axis >= 0) return {};
    box.axes[1].axis = axis;
  }
  box.rowStrideBytes = fixed(kVectorBytes);
  if (box.axes[1].axis >= 0) {
    const analysis::Polynomial stride = integers.exact(operands.box[box.axes[1].axis].stride);
    const std::optional<LaunchExpression> strideBytes = atLaunch(fn, stride * box.elementBytes);
    if (!strideBytes || !integers.range(stride).isNonNegative()) return {};
    box.rowStrideBytes = *strideBytes;
  }

  for (Axis& each : box.axes) {
    if (each.axis < 0) continue;
    const Access::Axis& bounds = operands.box[each.axis];
    each.size = shape[each.axis];
    const bool hasBegin = isLoad && fn.constantBits(bounds.begin) != 0;
    // The copy must start on a 16-byte boundary.
    const ValueId anchor = hasBegin ? bounds.begin : bounds.end;
    if (each.axis == pattern.innerAxis && integers.divisor(anchor) < pattern.vector) return {};
    if (!hasBegin) continue;
    const analysis::Polynomial extent = integers.exact(bounds.end) - integers.exact(bounds.begin);
    each.extent = atLaunch(fn, extent);
    if (!each.extent || !integers.range(extent).fits(DType::I32)) return {};
  }
  return box;
}

TensorMap BulkBox::tensorMap(int columns, int rows) const {
  constexpr int kAddressBits = 64;
  return {.elementBytes = elementBytes,
          .swizzleBytes = columns * elementBytes,
          .box = {columns, rows, 1, 1},
          .extents = {axes[0].extent.value_or(fixed(axes[0].size)), axes[1].extent.value_or(fixed(axes[1].size)),
                      fixed(1 << (kCoarseShift - kFineShift)), fixed(1 << (kAddressBits - kCoarseShift))},
          .strides = {rowStrideBytes, fixed(1 << kFineShift), fixed(int64_t{1} << kCoarseShift)}};
}

}  // namespace despina::gpu
