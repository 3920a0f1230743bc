#include "frontend/interpreter.h"
#include "frontend/prelude.h"
#include "ir/narrow_float.h"

namespace despina::frontend {
namespace {

/// What `type.is_<what>()` gives.
std::optional<bool> predicate(const KernelType& type, std::string_view what) {
  const DType dtype = lower(type).dtype;
  if (what == "block") return !type.shape.empty();
  if (what == "ptr") return dtype == DType::Pointer;
  if (what == "const") return type.readOnly;
  if (what == "bool") return dtype == DType::I1;
  if (what == "int") return isInteger(dtype);
  if (what == "int_signed") return isSigned(dtype);
  if (what == "int_unsigned") return isInteger(dtype) && !isSigned(dtype);
  if (what == "floating") return isFloat(dtype);
  if (what == "standard_floating") return isFloat(dtype) && bitWidth(dtype) > 8;
  if (what == "fp8") return isFloat(dtype) && bitWidth(dtype) == 8;
  if (what == "void" || what == "fp8e4b15") return false;
  for (int code = 0; code < static_cast<int>(DType::Pointer); ++code) {
    if (show(scalarType(static_cast<DType>(code))) == what) return dtype == static_cast<DType>(code);
  }
  return std::nullopt;
}

/// A method that takes nothing and gives `result`.
Value giving(const Value& result) {
  return Composite{Composite::Kind::Method, {prelude::find("language.constexpr"), result}};
}

std::optional<Value> numberAttribute(DType dtype, std::string_view name) {
  const int bits = bitWidth(dtype);
  if (name == "primitive_bitwidth") return bits;
  if (name == "itemsize") return byteSize(dtype);
  if (isInteger(dtype)) {
    const Integer limit = Integer(1) << (isSigned(dtype) ? bits - 1 : bits);
    if (name == "int_bitwidth") return bits;
    if (name == "get_int_max_value") return giving(limit - 1);
    if (name == "get_int_min_value") return giving(isSigned(dtype) ? -limit : 0);
  }
  if (isFloat(dtype) && name == "fp_mantissa_width") return ir::FloatFormat::of(dtype).mantissaBits;
  if (isFloat(dtype) && name == "exponent_bias") return ir::FloatFormat::of(dtype).bias;
  return std::nullopt;
}

}  // namespace

std::optional<Value> typeAttribute(const KernelType& type, std::string_view name) {
  const bool isTile = !type.shape.empty();
  // A number is its own element, so that `p.dtype.element_ty.element_ty` suits a block pointer as it does in Triton.
  if (name == "element_ty") return !isTile && type.indirection > 0 ? pointeeOf(type) : elementOf(type);
  if (name == "scalar") return elementOf(type);
  if (name == "name") return show(type);
  if (name == "shape" && isTile) return tupleOf(type.shape);
  if (name == "get_block_shapes" && isTile) return giving(tupleOf(type.shape));
  if (name == "numel" && isTile) return ir::elementCount(type.shape);
  if (name == "nbytes") return ir::elementCount(type.shape) * byteSize(lower(type).dtype);
  if (name.starts_with("is_")) {
    const std::optional<bool> holds = predicate(type, name.substr(3));
    return holds ? std::optional(giving(*holds)) : std::nullopt;
  }
  return numberAttribute(lower(type).dtype, name);
}

}  // namespace despina::frontend
