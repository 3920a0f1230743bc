#include "gpu/analysis/tma_box.h"

#include "gpu/analysis/launch_reader.h"
#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

TensorMap::Element elementOf(const Function& fn, const Op& access) {
  using enum TensorMap::Element;
  const DType dtype = fn.dtype(access.value());
  if (access.kind == OpKind::Atomic) return dtype == DType::F32 ? F32 : dtype == DType::F16 ? F16 : BF16;
  return std::array{U8, U16, U32, U64}[log2(byteSize(dtype))];
}

}  // namespace

std::variant<TmaBox, TmaBox::Obstacle> TmaBox::attempt(const AnalyzedKernel& kernel, OpId access, MapStyle style) {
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
  TmaBox box{.axes = {Axis{pattern.innerAxis}, Axis{-1}},
             .elementBytes = pattern.elementBytes,
             .element = elementOf(fn, fn.op(access))};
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
  if (style == MapStyle::Wrapping) return box;
  box.conventional = ConventionalMap::of(kernel, access, {box.axes[0].axis, box.axes[1].axis});
  if (!box.conventional) return Obstacle::Base;
  return box;
}

std::optional<TmaBox> TmaBox::of(const AnalyzedKernel& kernel, OpId access, MapStyle style) {
  const auto outcome = attempt(kernel, access, style);
  const TmaBox* box = std::get_if<TmaBox>(&outcome);
  return box == nullptr ? std::nullopt : std::optional(*box);
}

TensorMap TmaBox::tensorMap(int columns, int rows) const {
  constexpr int kAddressBits = 64;
  if (conventional) {
    return {.base = conventional->base,
            .element = element,
            .swizzleBytes = columns * elementBytes,
            .box = {columns, rows},
            .extents = {conventional->extents[0], conventional->extents[1]},
            .strides = {conventional->stride}};
  }
  return {.element = element,
          .swizzleBytes = columns * elementBytes,
          .box = {columns, rows, 1, 1},
          .extents = {axes[0].extent.value_or(fixed(axes[0].size)), axes[1].extent.value_or(fixed(axes[1].size)),
                      fixed(1 << (kCoarseShift - kFineShift)), fixed(1 << (kAddressBits - kCoarseShift))},
          .strides = {rowStrideBytes, fixed(1 << kFineShift), fixed(int64_t{1} << kCoarseShift)}};
}

}  // namespace despina::gpu
