#include "gpu/analysis/tma_box.h"

#include <algorithm>

#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

using Form = LaunchExpression::Kind;

LaunchExpression fixed(int64_t value) { return {Form::Constant, value}; }

/// Follows a scalar back to the parameters. Narrow arithmetic is taken not to wrap, since a size that did would be of
/// no use.
class LaunchReader {
 public:
  explicit LaunchReader(const AnalyzedKernel& kernel) : kernel_(kernel), fn_(kernel.fn) {}

  std::optional<LaunchExpression> read(const analysis::Polynomial& polynomial) const {
    LaunchExpression sum{Form::Sum};
    for (const analysis::Polynomial::Term& term : polynomial.terms()) {
      LaunchExpression product{Form::Product, 0, {fixed(term.coefficient)}};
      for (const ValueId symbol : term.factors) {
        std::optional<LaunchExpression> factor = read(symbol);
        if (!factor) return {};
        product.operands.push_back(*std::move(factor));
      }
      sum.operands.push_back(std::move(product));
    }
    return sum;
  }

  bool isNonNegative(const LaunchExpression& expression) const {
    if (expression.kind == Form::Parameter) return fn_.parameters[expression.value].facts.isNonNegative;
    return expression.value >= 0 && std::all_of(expression.operands.begin(), expression.operands.end(),
                                                [&](const LaunchExpression& each) { return isNonNegative(each); });
  }

 private:
  std::optional<LaunchExpression> read(ValueId symbol) const {
    if (!isInteger(fn_.dtype(symbol))) return {};
    if (const std::optional<int> parameter = fn_.parameterIndex(symbol))
      return LaunchExpression{Form::Parameter, *parameter};
    const Op* op = fn_.definer(symbol);
    if (!op || bitWidth(fn_.dtype(symbol)) < 32 || !isSigned(fn_.dtype(symbol))) return {};
    const auto operand = [&](int i) { return read(kernel_.integers.congruent(op->operands[i])); };
    if (op->kind == OpKind::Hint) return operand(0);
    if (op->kind == OpKind::Add || op->kind == OpKind::Mul || op->kind == OpKind::Div) {
      const std::optional<LaunchExpression> left = operand(0);
      const std::optional<LaunchExpression> right = operand(1);
      if (!left || !right || !isNonNegative(*left) || !isNonNegative(*right)) return {};
      const Form kind = op->kind == OpKind::Add ? Form::Sum : op->kind == OpKind::Mul ? Form::Product : Form::Quotient;
      return LaunchExpression{kind, 0, {*left, *right}};
    }
    return {};
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
};

}  // namespace

std::variant<TmaBox, TmaBox::Obstacle> TmaBox::attempt(const AnalyzedKernel& kernel, OpId access) {
  const Function& fn = kernel.fn;
  analysis::Integers& integers = kernel.integers;
  const AccessPattern& pattern = kernel.patternOf(access);
  const Access operands = Access::of(fn.op(access));
  const Shape& shape = fn.shape(operands.value);
  const bool isLoad = fn.op(access).kind == OpKind::Load;
  if (operands.box.empty() || !fn.type(operands.pointer).isScalar()) return Obstacle::NoBox;
  if (!fn.type(operands.mask).isScalar()) return Obstacle::Mask;
  if (pattern.vector * pattern.elementBytes != kVectorBytes) return Obstacle::Alignment;
  if (shape[pattern.innerAxis] * pattern.elementBytes < kSectorBytes) return Obstacle::Alignment;  // for any swizzle
  if (isLoad && fn.constantBits(operands.value) != 0) return Obstacle::Fill;

  const LaunchReader launch(kernel);
  TmaBox box{.axes = {Axis{pattern.innerAxis}, Axis{-1}}, .elementBytes = pattern.elementBytes};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || axis == pattern.innerAxis) continue;
    if (box.axes[1].axis >= 0) return Obstacle::Rank;
    box.axes[1].axis = axis;
  }
  box.rowStrideBytes = fixed(kVectorBytes);
  if (box.axes[1].axis >= 0) {
    const analysis::Polynomial stride = integers.exact(operands.box[box.axes[1].axis].stride);
    const std::optional<LaunchExpression> strideBytes = launch.read(stride * box.elementBytes);
    if (!strideBytes || !launch.isNonNegative(*strideBytes)) return Obstacle::Stride;
    box.rowStrideBytes = *strideBytes;
  }

  for (Axis& each : box.axes) {
    if (each.axis < 0) continue;
    const Access::Axis& bounds = operands.box[each.axis];
    each.size = shape[each.axis];
    const bool hasBegin = isLoad && fn.constantBits(bounds.begin) != 0;
    // The copy must start on a 16-byte boundary.
    const ValueId anchor = hasBegin ? bounds.begin : bounds.end;
    if (each.axis == pattern.innerAxis && integers.divisor(anchor) < pattern.vector) return Obstacle::RowEnd;
    if (!hasBegin) continue;
    const analysis::Polynomial extent = integers.exact(bounds.end) - integers.exact(bounds.begin);
    each.extent = launch.read(extent);
    if (!each.extent || !integers.range(extent).fits(DType::I32)) return Obstacle::Extent;
  }
  return box;
}

std::optional<TmaBox> TmaBox::of(const AnalyzedKernel& kernel, OpId access) {
  const auto outcome = attempt(kernel, access);
  const TmaBox* box = std::get_if<TmaBox>(&outcome);
  return box == nullptr ? std::nullopt : std::optional(*box);
}

TensorMap TmaBox::tensorMap(int columns, int rows) const {
  constexpr int kAddressBits = 64;
  return {.elementBytes = elementBytes,
          .swizzleBytes = columns * elementBytes,
          .box = {columns, rows, 1, 1},
          .extents = {axes[0].extent.value_or(fixed(axes[0].size)), axes[1].extent.value_or(fixed(axes[1].size)),
                      fixed(1 << (kCoarseShift - kFineShift)), fixed(1 << (kAddressBits - kCoarseShift))},
          .strides = {rowStrideBytes, fixed(1 << kFineShift), fixed(int64_t{1} << kCoarseShift)}};
}

}  // namespace despina::gpu
