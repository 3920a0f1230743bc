#include "frontend/emitter.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "frontend/constant_operators.h"
#include "frontend/limits.h"
#include "ir/compute.h"
#include "ir/element.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

Integer lowest(DType dtype) { return isSigned(dtype) ? -(Integer(1) << (bitWidth(dtype) - 1)) : 0; }
Integer highest(DType dtype) { return (Integer(1) << (bitWidth(dtype) - (isSigned(dtype) ? 1 : 0))) - 1; }

/// Towards zero and saturating, as the IR's `cast` is.
Integer truncate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  return std::clamp(Integer::fromDouble(std::clamp(value, -0x1p64, 0x1p64)), lowest(dtype), highest(dtype));
}

const Shape& shapeOf(const Value& value) {
  static const Shape kScalar;
  return value.as<Tensor>() ? value.as<Tensor>()->shape() : kScalar;
}

void requireNumber(const Value& value) {
  if (!value.isNumber()) fail("expected-tensor", format("expected a number or a tensor, found {}", describe(value)));
}

}  // namespace

bool fits(const Value& number, DType dtype) {
  if (isFloat(dtype)) return true;
  const std::optional<Integer> whole = number.integer();
  return whole && isInteger(dtype) && *whole >= lowest(dtype) && *whole <= highest(dtype);
}

KernelType typeOf(const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return tensor->type;
  requireNumber(value);
  if (value.as<bool>()) return scalarType(DType::I1);
  if (const auto* real = value.as<double>()) {
    const double size = std::abs(*real);
    const bool narrow = !std::isfinite(size) || size == 0 || (size >= FLT_MIN && size <= FLT_MAX);
    return scalarType(narrow ? DType::F32 : DType::F64);
  }
  for (const DType dtype : {DType::I32, DType::U32, DType::I64, DType::U64}) {
    if (fits(value, dtype)) return scalarType(dtype);
  }
  fail("out-of-range", format("{} is out of range for every integer type", show(value)));
}

void requireValidShape(const Shape& shape) {
  if (shape.size() > kMaxRank) fail("tile-limit", format("a tile has at most {} axes, not {}", kMaxRank, shape.size()));
  double count = 1;
  for (const int64_t size : shape) {
    if (size < 1)
      fail("invalid-shape", format("every size of a tile must be at least 1, unlike in {}", ir::toString(shape)));
    count *= static_cast<double>(size);
  }
  if (count > kMaxTileElements) {
    fail("tile-limit",
         format("a tile of shape {} is past the limit of {} elements", ir::toString(shape), kMaxTileElements),
         "work through the data in a loop over smaller tiles");
  }
}

Shape commonShape(std::span<const Value> values) {
  Shape common;
  for (const Value& value : values) {
    const Shape& shape = shapeOf(value);
    Shape merged = shape.size() > common.size() ? shape : common;
    for (size_t back = 1; back <= std::min(shape.size(), common.size()); ++back) {
      const int64_t a = common[common.size() - back];
      const int64_t b = shape[shape.size() - back];
      if (a != b && a != 1 && b != 1) {
        fail("shape-mismatch", format("shapes {} and {} do not broadcast", ir::toString(common), ir::toString(shape)),
             "shapes line up from their last axis; `x[:, None]` and `x[None, :]` add an axis of size 1");
      }
      merged[merged.size() - back] = std::max(a, b);
    }
    common = std::move(merged);
  }
  requireValidShape(common);
  return common;
}

Tensor Emitter::emit(OpKind kind, ir::Values operands, KernelType type, ir::Attributes attributes) {
  const ir::ValueId id = builder.emit(kind, std::move(operands), lower(type), std::move(attributes));
  return {id, std::move(type)};
}

void Emitter::requireWholeTiles(std::string_view what) const {
  if (elementwise) fail("not-elementwise", format("{} is not possible in a function on single elements", what));
}

void Emitter::warn(std::string name, std::string_view message, std::string hint) {
  Diagnostic warning = fn().diagnose(builder.location, std::move(name), format("warning: {}", message));
  const auto isSame = [&](const Diagnostic& other) {
    return other.message == warning.message && other.where.line == warning.where.line &&
           other.where.file == warning.where.file;
  };
  if (std::ranges::any_of(warnings, isSame)) return;
  warning.notes.insert(warning.notes.begin(), {std::move(hint)});
  warnings.push_back(std::move(warning));
}

Tensor Emitter::tensor(const Value& value) {
  return value.as<Tensor>() ? *value.as<Tensor>() : constant(value, typeOf(value));
}

Tensor Emitter::constant(const Value& number, const KernelType& type) {
  const DType dtype = lower(type).dtype;
  requireNumber(number);
  uint64_t bits = 0;
  if (isFloat(dtype)) {
    bits = ir::encodeFloat(dtype, number.real());
  } else if (dtype == DType::I1) {
    bits = isTrue(number) ? 1 : 0;
  } else {
    const std::optional<Integer> whole = number.integer();
    bits = ir::encodeInteger(dtype, (whole ? *whole : truncate(number.real(), dtype)).wrapped());
  }
  return emit(OpKind::Constant, {}, type, ir::ConstantAttributes{.bits = bits});
}

Value Emitter::known(const Value& value) const {
  Value simplest = mapTensors(value, [&](const Tensor& tensor) -> Value {
    const std::optional<uint64_t> bits = fn().constantBits(tensor.id);
    if (!bits || tensor.rank() > 0 || tensor.isPointer()) return tensor;
    if (tensor.dtype() == DType::I1) return *bits != 0;
    if (isFloat(tensor.dtype())) return ir::decodeFloat(tensor.dtype(), *bits);
    return isSigned(tensor.dtype()) ? ir::decodeInteger(tensor.dtype(), *bits) : Integer::fromUnsigned(*bits);
  });
  simplest.origin = value.origin;
  return simplest;
}

Tensor Emitter::folded(const Tensor& result) {
  if (result.rank() > 0) return result;
  const ir::Op& op = *fn().definer(result.id);
  std::vector<uint64_t> operands;
  for (const ir::ValueId operand : op.operands) {
    const std::optional<uint64_t> bits = fn().constantBits(operand);
    if (!bits) return result;
    operands.push_back(*bits);
  }
  const std::optional<uint64_t> bits = ir::computeElement(fn(), op, operands);
  if (!bits) return result;
  fn().block(builder.block).ops.pop_back();
  return emit(OpKind::Constant, {}, result.type, ir::ConstantAttributes{.bits = *bits});
}

Tensor Emitter::cast(const Value& value, const KernelType& element, ir::CastAttributes how) {
  KernelType type = withShape(element, shapeOf(value));
  const DType to = lower(element).dtype;
  if (!value.as<Tensor>()) {
    return how.rounding == ir::Rounding::NearestEven ? constant(value, type) : cast(tensor(value), element, how);
  }
  const Tensor& operand = *value.as<Tensor>();
  const DType from = operand.dtype();
  if (from == to) return {operand.id, std::move(type)};
  if (from == DType::Pointer || to == DType::Pointer) {
    if (isFloat(from) || isFloat(to)) {
      fail("invalid-cast",
           format("{} cannot be converted to {}", spell(elementOf(operand.type)), spell(elementOf(element))),
           from == DType::Pointer ? "to read what it points to, use `tl.load`" : "");
    }
    if (to == DType::Pointer) return bitcast(cast(operand, DType::I64), element);
    return cast(bitcast(operand, scalarType(DType::I64)), element);
  }
  if (const Value number = known(operand); number.integer() && isInteger(to)) return constant(number, type);
  if (!isInteger(from) || !isInteger(to) || to == DType::I1) how.implicit = false;
  return folded(emit(OpKind::Cast, {operand.id}, std::move(type), how));
}

Tensor Emitter::bitcast(const Value& value, const KernelType& element) {
  const Tensor operand = tensor(value);
  KernelType type = withShape(element, operand.shape());
  const DType to = lower(element).dtype;
  if (operand.dtype() == to) return {operand.id, std::move(type)};
  if (bitWidth(operand.dtype()) != bitWidth(to)) {
    fail("invalid-cast",
         format("a bitcast keeps the width, but {} has {} bits and {} has {}", spell(elementOf(operand.type)),
                bitWidth(operand.dtype()), spell(elementOf(element)), bitWidth(to)));
  }
  return emit(OpKind::Bitcast, {operand.id}, std::move(type));
}

Tensor Emitter::broadcast(const Tensor& tensor, const Shape& shape) {
  const Shape& from = tensor.shape();
  if (from == shape) return tensor;
  const auto stretches = [](int64_t size, int64_t target) { return size == target || size == 1; };
  if (from.size() > shape.size() || !std::equal(from.rbegin(), from.rend(), shape.rbegin(), stretches)) {
    fail("shape-mismatch", format("shape {} does not broadcast to {}", ir::toString(from), ir::toString(shape)));
  }
  return {builder.broadcast(tensor.id, shape), withShape(tensor.type, shape)};
}

Tensor Emitter::reshape(const Tensor& tensor, const Shape& shape) {
  if (tensor.rank() == 0) return broadcast(tensor, shape);
  return {builder.reshape(tensor.id, shape), withShape(tensor.type, shape)};
}

Tensor Emitter::view(const Tensor& tensor, const Shape& shape, std::vector<int> axes) {
  requireValidShape(shape);
  return {builder.view(tensor.id, shape, std::move(axes)), withShape(tensor.type, shape)};
}

Tensor Emitter::convert(const Value& value, const KernelType& type, ir::CastAttributes how) {
  return value.isNumber() ? constant(value, type) : broadcast(cast(value, type, how), type.shape);
}

}  // namespace despina::frontend
