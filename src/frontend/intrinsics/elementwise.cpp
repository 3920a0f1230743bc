#include <algorithm>

#include "frontend/inline_ptx.h"
#include "frontend/intrinsics/intrinsics.h"
#include "ir/math_call.h"

namespace despina::frontend {
namespace {

using ir::OpKind;

Value cast(Call& call) {
  const Value& input = call["input"];
  if (!input.isNumberOrTensor()) call.refuse("input", "a number or a tensor", input);
  const KernelType type = call.dtype("dtype");
  if (call.flag("bitcast")) return call.emit.bitcast(input, type);
  const auto rounding = static_cast<ir::Rounding>(call.choice("fp_downcast_rounding", {"rtne", "rtz"}));
  const DType from = lower(typeOf(input.isNumber() ? Value(input.real()) : input)).dtype;
  const bool narrows =
      isFloat(from) && isFloat(lower(type).dtype) && (bitWidth(type.scalar) < bitWidth(from) || bitWidth(from) <= 16);
  return call.emit.cast(input, type, {.rounding = narrows ? rounding : ir::Rounding::NearestEven});
}

/// An arithmetic operation of the IR, by its spelling there.
Value operation(Call& call) {
  constexpr std::array kKinds = {OpKind::Min,     OpKind::Max, OpKind::Abs,   OpKind::Fma,
                                 OpKind::MulHigh, OpKind::Div, OpKind::Round, OpKind::Sqrt};
  const OpKind kind = kKinds[call.choice("name", {"min", "max", "abs", "fma", "mul_high", "div", "round", "sqrt"})];
  const Values operands = call.several("operands");
  if (std::ssize(operands) != ir::info(kind).operandCount)
    call.refuse("operands", "as many as the operation takes", call["operands"]);
  const auto rounding = static_cast<ir::Rounding>(call.choice("rounding", {"nearest", "zero", "down", "up"}));
  const ir::ArithmeticAttributes attributes{
      .approximate = call.flag("approximate"), .propagateNan = call.flag("propagate_nan"), .rounding = rounding};
  return call.emit.arithmetic(kind, operands, attributes);
}

/// Whether AMD's back end has that `math` operation, on a first operand of that type.
bool isAmdInstruction(std::string_view name, DType dtype, bool approximate) {
  if (name == "popc" || name == "clz" || name == "brev") return isInteger(dtype) && bitWidth(dtype) >= 32;
  if (name == "ldexp") return dtype == DType::F32 || dtype == DType::F64;
  if (dtype != DType::F32) return false;
  if (approximate) return name == "exp2" || name == "log2" || name == "rcp" || name == "rsqrt";
  return name == "sin" || name == "cos";
}

/// Calls the prelude's own form of a `math` operation, which for floats is in float64.
Value writeOut(Call& call, std::string_view name, const Values& operands, const KernelType& result) {
  Emitter& emit = call.emit;
  Values widened;
  for (const Value& operand : operands)
    widened.emplace_back(isFloat(typeOf(operand).scalar) ? emit.cast(operand, DType::F64) : emit.tensor(operand));
  const std::string function = format("_{}_{}", isFloat(typeOf(operands.front()).scalar) ? "double" : "whole", name);
  const prelude::Entry* entry = prelude::find("language", function);
  if (!entry) {
    fail("unsupported", format("libdevice's `{}` of ({}) is not supported on gfx{}", name,
                               join(operands, ", ", describe), emit.options.capability));
  }
  return emit.cast(call.interpreter.call(call.interpreter.resolve(entry), {std::move(widened)}), result);
}

Value math(Call& call) {
  const Values operands = call.several("operands");
  const Shape shape = commonShape(operands);
  ir::Values ids;
  std::vector<DType> dtypes;
  for (const Value& operand : operands) {
    ids.push_back(call.emit.broadcast(call.emit.tensor(operand), shape).id);
    dtypes.push_back(call.emit.fn().dtype(ids.back()));
  }
  const std::string name = call.text("name");
  const KernelType result =
      call["dtype"].isNone() && !operands.empty() ? typeOf(operands.front()) : call.dtype("dtype");
  if (std::count(dtypes.begin(), dtypes.end(), DType::Pointer) > 0 || !ir::MathCall::of(name, result.scalar, dtypes)) {
    fail("unsupported", format("libdevice has no function `{}` of ({})", name, join(operands, ", ", describe)));
  }
  const bool approximate = call.flag("approximate");
  if (call.emit.options.runsOn(Vendor::Amd) && !isAmdInstruction(name, dtypes.front(), approximate))
    return writeOut(call, name, operands, result);
  return call.emit.emit(OpKind::Math, std::move(ids), withShape(result, shape),
                        ir::MathAttributes{.text = name, .approximate = approximate});
}

Value hint(Call& call, std::vector<int> ir::HintAttributes::* promise) {
  if (call["input"].isNumber()) return call["input"];
  const Tensor input = call.tensor("input");
  const std::vector<int64_t> values = call.integers("values");
  if (std::ssize(values) != std::max(input.rank(), 1)) {
    fail("invalid-argument", format("{} needs one value for each axis of {}", call.name(), describe(input)));
  }
  if (!call.emit.known(input).as<Tensor>()) return input;
  ir::HintAttributes attributes;
  for (const int64_t value : values) {
    // Only powers of two are of use, and a promise about a number holds for its factors too.
    (attributes.*promise).push_back(static_cast<int>(std::clamp<int64_t>(value & -value, 1, 1 << 30)));
  }
  return call.emit.emit(OpKind::Hint, {input.id}, input.type, std::move(attributes));
}

Values emitAssembly(Call& call, const std::vector<Tensor>& arguments, const std::vector<KernelType>& types, int pack) {
  ir::Values operands;
  std::vector<ir::Type> lowered;
  std::transform(arguments.begin(), arguments.end(), std::back_inserter(operands), std::mem_fn(&Tensor::id));
  std::transform(types.begin(), types.end(), std::back_inserter(lowered), lower);
  const ir::AssemblyAttributes attributes{.pack = pack,
                                          .text = call.text("asm"),
                                          .constraints = call.text("constraints"),
                                          .isVolatile = !call.flag("is_pure")};
  const ir::OpId id = call.emit.builder.create(OpKind::InlineAsm, std::move(operands), lowered, attributes);
  Values results;
  for (size_t i = 0; i < types.size(); ++i) results.emplace_back(Tensor{call.emit.fn().op(id).results[i], types[i]});
  return results;
}

Value inlineAssembly(Call& call) {
  // A function on single elements may run for elements that its branches would have skipped.
  if (!call.flag("is_pure")) call.emit.requireWholeTiles("inline assembly with effects");
  const Values given = call.several("args");
  const Shape shape = commonShape(given);
  std::vector<Tensor> arguments;
  std::vector<KernelType> types;
  for (const Value& argument : given) arguments.push_back(call.emit.broadcast(call.emit.tensor(argument), shape));
  for (const Value& dtype : call.several("dtype")) types.push_back(withShape(call.dtype("dtype", dtype), shape));
  constexpr int64_t kMostPacked = 64;
  const int64_t pack = call.integer("pack");
  if (pack < 1 || pack > kMostPacked) call.refuse("pack", format("between 1 and {}", kMostPacked), pack);
  Values results = call.emit.options.runsOn(Vendor::Nvidia)
                       ? emitAssembly(call, arguments, types, static_cast<int>(pack))
                       : translatePtx(call.interpreter, call.text("asm"), arguments, types, pack);
  return call["dtype"].items() ? tuple(std::move(results)) : results.front();
}

constexpr auto kElementwise = std::to_array<NamedIntrinsic>({
    {"cast", cast},
    {"_widen", [](Call& call) -> Value { return call.emit.cast(call.tensor("x"), DType::I64, {.implicit = true}); }},
    {"where", [](Call& call) -> Value { return call.emit.select(call.tensor("condition"), call["x"], call["y"]); }},
    {"_operation", operation},
    {"_math", math},
    {"multiple_of", [](Call& call) { return hint(call, &ir::HintAttributes::multiple); }},
    {"max_contiguous", [](Call& call) { return hint(call, &ir::HintAttributes::contiguous); }},
    {"max_constancy", [](Call& call) { return hint(call, &ir::HintAttributes::constancy); }},
    {"inline_asm_elementwise", inlineAssembly},
});

}  // namespace

IntrinsicTable elementwiseIntrinsics() { return kElementwise; }

}  // namespace despina::frontend
