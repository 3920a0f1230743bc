// The types that Triton's arithmetic refuses.

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/portability/bound_call.h"
#include "ir/element.h"

namespace despina::frontend::portability {
namespace {

void requireTypes(const BoundCall& call, bool (*isAllowed)(DType), std::string_view conversion) {
  for (const auto& [name, value] : call.arguments) {
    const bool adapts = !value.as<Tensor>() && call.arguments.size() > 1;
    if (adapts || isAllowed(dtypeOf(value))) continue;
    refuse(format("{} of {}", call.name(), describe(value)), format("convert it first, with `.to(tl.{})`", conversion));
  }
}

void wideFloats(const BoundCall& call) {
  requireTypes(call, [](DType type) { return type == DType::F32 || type == DType::F64; }, "float32");
}

void float32(const BoundCall& call) {
  requireTypes(call, [](DType type) { return type == DType::F32; }, "float32");
}

void anyFloats(const BoundCall& call) {
  if (!isFloat(dtypeOf(call.first()))) refuse(format("{} of integers", call.name()), "convert with `.to(tl.float32)`");
}

void wideIntegers(const BoundCall& call) {
  requireTypes(call, [](DType type) { return isInteger(type) && bitWidth(type) >= 32; }, "int32");
}

void someFloat(const BoundCall& call) {
  const auto isReal = [](const auto& argument) {
    return argument.second.isNumberOrTensor() && isFloat(dtypeOf(argument.second));
  };
  if (std::ranges::any_of(call.arguments, isReal)) return;
  refuse(format("{} of integers", call.name()),
         "convert them, or write it with operators, `tl.minimum` and `tl.maximum`");
}

/// The first two operands are not promoted.
void oneType(const BoundCall& call) {
  const DType left = dtypeOf(call.first());
  const DType right = dtypeOf(call.arguments[1].second);
  if (isOneTypeInIr(left, right)) return;
  refuse(format("{} of {} and {}", call.name(), spell(scalarType(left)), spell(scalarType(right))),
         "convert one to the other's type, with `tl.cast`");
}

/// Here it makes a tensor of a number before it promotes. Of three operands, a wider float may come between the others.
void promotedTensors(const BoundCall& call) {
  Values operands;
  for (const auto& [name, value] : call.arguments) {
    if (!value.isNumberOrTensor() || name == "propagate_nan") continue;
    if (isFloat(dtypeOf(value)) && !ir::isFloat8(dtypeOf(value))) return;
    operands.emplace_back(Tensor{.type = typeOf(value)});
  }
  for (const Value& left : operands) {
    for (const Value& right : operands) checkPromotion(left, right);
  }
}

void promotedPair(const BoundCall& call) {
  checkPromotion(call["x"], call["y"]);
  checkConversion(call["condition"], DType::I1);
}

void cast(const BoundCall& call) {
  if (isTrue(call["bitcast"])) return;
  const DType to = lower(*call["dtype"].as<KernelType>()).dtype;
  checkConversion(call.first(), to);
  if (isFnuz(to) && show(call["fp_downcast_rounding"]) == "rtz")
    refuse(format("rounding to {} towards zero", spell(scalarType(to))), "leave out `fp_downcast_rounding`");
}

void full(const BoundCall& call) {
  const Value value = call["value"];
  const DType dtype = lower(*call["dtype"].as<KernelType>()).dtype;
  if (value.as<Tensor>()) return checkConversion(value, dtype);
  const bool isUnsigned = dtype != DType::I1 && isInteger(dtype) && !isSigned(dtype);
  const bool isFraction = dtype != DType::I1 && isInteger(dtype) && value.as<double>();
  if (value.real() != 0 && (ir::isFloat8(dtype) || isFraction || (isUnsigned && value.real() < 0)))
    refuse(format("a tile of {} that is full of {}", spell(scalarType(dtype)), show(value)),
           "fill another type, and convert it");
}

/// What has come this far is PTX.
void inlineAssembly(const BoundCall& call) {
  if (call.emit.options.targets(Vendor::Amd))
    refuse("inline PTX on an AMD GPU", "write it in the language where `tl.target_info.is_hip()`");
}

void randomOffsets(const BoundCall& call) { checkConversion(call.arguments[1].second, DType::U32); }

/// Each function has a symbol for a few exact lists of types, and nothing is converted.
void libdevice(const BoundCall& call) {
  const std::string_view name = call.callee.name;
  const bool takesCount = name == "pow" || name == "ldexp" || name == "scalbn";
  const bool mixes = name == "jn" || name == "yn" || name.find("_as_") != name.npos ||
                     name.find("2float") != name.npos || name.find("2double") != name.npos;
  if (mixes || !call.result.as<Tensor>() || call.arguments.empty()) return;
  Values operands;
  for (const auto& [parameter, value] : call.arguments) operands.push_back(value);
  if (call.first().items()) operands = *call.first().items();
  const DType first = dtypeOf(operands.front());
  for (const Value& value : operands) {
    const DType dtype = dtypeOf(value);
    const bool agrees = dtype == first || (isInteger(first) && isInteger(dtype)) || (takesCount && dtype == DType::I32);
    if (agrees && bitWidth(dtype) >= 32 && (isFloat(first) || !isFloat(dtypeOf(call.result)))) continue;
    refuse(format("{} of {}", call.name(), describe(value)), "give it operands of one type, such as float32");
  }
}

void dot(const BoundCall& call) {
  if (!call["allow_tf32"].isNone() && !call["input_precision"].isNone())
    refuse("`allow_tf32` together with `input_precision`", "leave out `allow_tf32`");
  if (!call["acc"].isNone() && typeOf(call["acc"]).shape != typeOf(call.result).shape)
    refuse(format("{} for `acc`", describe(call["acc"])), "give it the shape of the product, with `tl.broadcast_to`");
  const DType left = dtypeOf(call["input"]);
  if (isInteger(left) && left != DType::I8) refuse("`tl.dot` of integers but int8", "convert to int8, or to a float");
  const bool isAmd = call.emit.options.targets(Vendor::Amd);
  if (isAmd && show(call["input_precision"]) == "tf32x3")
    refuse("`input_precision='tf32x3'` on an AMD GPU", "write 'bf16x6' or 'ieee'");
  const int64_t leastDepth = isAmd ? 1 : bitWidth(left) == 8 ? 32 : 16;
  if (typeOf(call["input"]).shape.back() < leastDepth) {
    refuse(format("`tl.dot` of these operands with K below {}", leastDepth),
           "pad K with masked loads, or write `tl.sum(a[:, :, None] * b[None, :, :], 1)`");
  }
  const auto* asked = call.arguments.back().second.as<KernelType>();
  const DType result = asked ? asked->scalar : DType::F32;
  if (result == DType::BF16) refuse("`out_dtype=tl.bfloat16`", "convert the float32 result with `.to()`");
  if (const Value sum = call["acc"]; !sum.isNone() && dtypeOf(sum) != result) {
    refuse(format("`acc` of {} unless `out_dtype` says so", spell(elementOf(typeOf(sum)))),
           format("pass `out_dtype=tl.{}`", spell(elementOf(typeOf(sum)))));
  }
}

constexpr auto kNumberRules = std::to_array<Rule>({
    {" ceil cos erf exp exp2 floor log log2 rsqrt sigmoid sin sqrt ", wideFloats},
    {" div_rn sqrt_rn ", float32},
    {" fdiv softmax ", anyFloats},
    {" umulhi ", wideIntegers},
    {" clamp div_rn fma ", someFloat},
    {" fdiv interleave join ", oneType},
    {" clamp fma maximum minimum ", promotedTensors},
    {" add mul sub where ", promotedPair},
    {" cast ", cast},
    {" full ", full},
    {" rand rand4x randint randint4x randn randn4x ", randomOffsets},
    {" libdevice ", libdevice},
    {" dot ", dot},
    {" inline_asm_elementwise ", inlineAssembly},
});

}  // namespace

std::span<const Rule> numberRules() { return kNumberRules; }

}  // namespace despina::frontend::portability
