// What Triton refuses of calls to the language's own functions.

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/portability/bound_call.h"

namespace despina::frontend::portability {
namespace {

/// Each with what Triton has in its place.
constexpr auto kMissing = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"language.tanh", "write `libdevice.tanh(x)`, after `from triton.language.extra import libdevice`"},
    {"libdevice.fast_tanhf", "write `libdevice.tanh(x)`"},
    {"language.squeeze", "write `tl.reshape`"},
    {"language.unsqueeze", "write `tl.expand_dims`"},
    {"language.atomic_load", "write `tl.atomic_add(pointer, 0)`"},
    {"language.atomic_store", "write `tl.atomic_xchg`"},
    {"language.atomic_poll", "write `while tl.atomic_add(pointer, 0) != expected: pass`"},
    {"language.expect_zero", "leave it out"},
    {"language.aggregate_replace", "call the class with all its fields"},
});

/// Parameters that take only compile-time values, in any builtin but those that make pointers to blocks.
constexpr auto kConstantParameters =
    std::to_array<std::string_view>({"start", "end", "axis", "shape", "dims", "dim", "k", "num_bins", "keep_dims",
                                     "descending", "reverse", "num_stages"});

bool holdsRunTime(const Value& value) {
  return std::ranges::any_of(tensorsIn(value), [](const Tensor& tensor) { return !tensor.isConstexpr; });
}

void requireConstant(const BoundCall& call, std::string_view parameter) {
  if (!holdsRunTime(call[parameter])) return;
  refuse(format("a variable for `{}` of {}", parameter, call.name()),
         "an assignment makes a tensor, unless it is declared: `n: tl.constexpr = ...`");
}

void allConstant(const BoundCall& call) {
  for (const auto& [name, value] : call.arguments) requireConstant(call, name);
}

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

/// The first two operands are not promoted. Triton's integers have no sign by then.
void oneType(const BoundCall& call) {
  const DType left = dtypeOf(call.first());
  const DType right = dtypeOf(call.arguments[1].second);
  if (left == right || (isInteger(left) && isInteger(right) && bitWidth(left) == bitWidth(right))) return;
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
  if (!isTrue(call["bitcast"])) checkConversion(call.first(), lower(*call["dtype"].as<KernelType>()).dtype);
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

void randomOffsets(const BoundCall& call) { checkConversion(call.arguments[1].second, DType::U32); }

void noNumbers(const BoundCall& call) {
  for (const std::string_view name : {"a", "b", "input", "other", "offset", "offsets"}) {
    if (!call[name].isNumber()) continue;
    refuse(format("a compile-time number for `{}` of {}", name, call.name()), "assign it to a variable first");
  }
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

void tileFirst(const BoundCall& call) {
  if (rankOf(call.first()) > 0) return;
  refuse(format("{} of {}", call.name(), describe(call.first())), "make a tile of it first, with `tl.full`");
}

void arange(const BoundCall& call) {
  if (call["end"].isNone()) refuse("`tl.arange` with one argument", "write `tl.arange(0, n)`");
}

void cat(const BoundCall& call) {
  if (rankOf(call.first()) == 1 && isTrue(call["can_reorder"])) return;
  refuse("`tl.cat` but of two rows, with `can_reorder=True`", "write `tl.join`, then `tl.permute` and `tl.reshape`");
}

void cumprod(const BoundCall& call) {
  if (!call["dtype"].isNone()) refuse("`dtype` of `tl.cumprod`", "convert the input with `.to()`");
}

void topk(const BoundCall& call) {
  if (!isTrue(call["descending"])) refuse("`descending` of `tl.topk`", "write `-tl.topk(-x, k)`");
}

void dot(const BoundCall& call) {
  const DType left = dtypeOf(call["input"]);
  if (isInteger(left) && left != DType::I8) refuse("`tl.dot` of integers but int8", "convert to int8, or to a float");
  const int64_t leastDepth = bitWidth(left) == 8 ? 32 : 16;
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

/// A load widens a tile of pointers to its mask, and nothing else widens a pointer.
void access(const BoundCall& call) {
  const Value pointer = call["pointer"];
  const Value mask = call["mask"];
  if (!pointer.as<Tensor>()) return;
  if (!mask.isNone() && dtypeOf(mask) != DType::I1) refuse(format("{} as a mask", describe(mask)), "write `mask != 0`");
  if (mask.isNone() && !call["other"].isNone()) refuse("`other` with no `mask`", "leave it out");
  for (const std::string_view name : {"other", "value"})
    checkConversion(call[name], lower(pointeeOf(typeOf(pointer))).dtype);
  const Shape shape = typeOf(pointer).shape;
  if (call.callee.name == "load" && !shape.empty()) return;
  for (const std::string_view name : {"mask", "other", "value", "val"}) {
    const Value operand = call[name];
    if (!operand.as<Tensor>() || commonShape(Values{pointer, operand}) == shape) continue;
    refuse(format("{} through {}, with {} for `{}`", call.name(), describe(pointer), describe(operand), name),
           "give the pointer that shape too, by adding `tl.zeros(shape, tl.int32)`; or reduce the tile first");
  }
}

Value fieldOf(const Composite& record, std::string_view name) {
  return record.items[std::ranges::find(record.fields, name) - record.fields.begin()];
}

void store(const BoundCall& call) {
  access(call);
  const Composite* block = composite(call.first(), Composite::Kind::Record);
  if (block && dtypeOf(call["value"]) != typeOf(fieldOf(*block, "base")).scalar)
    refuse("storing another type through a block pointer", "convert with `.to(pointer.dtype.element_ty)`");
}

void atomic(const BoundCall& call) {
  access(call);
  const DType element = typeOf(call["pointer"]).scalar;
  const std::string_view name = call.callee.name;
  if (bitWidth(element) >= 32 ||
      (bitWidth(element) == 16 && (name == "atomic_cas" || (name == "atomic_add" && isFloat(element)))))
    return;
  refuse(format("{} of {}", call.name(), spell(scalarType(element))), "keep that tensor in a 32-bit type");
}

void blockOffsets(const BoundCall& call) {
  for (const Tensor& offset : tensorsIn(call["offsets"])) {
    if (offset.dtype() != DType::I32)
      refuse(format("{} as an offset of a block pointer", describe(offset)), "convert it with `.to(tl.int32)`");
  }
}

void blockPointer(const BoundCall& call) {
  if (call["order"].isNone()) refuse("`tl.make_block_ptr` with no `order`", "for a matrix, pass `order=(1, 0)`");
  blockOffsets(call);
}

void descriptor(const BoundCall& call) {
  const Value block = call.emit.known(call["block_shape"]);
  if (block.items() && block.items()->back().real() * byteSize(typeOf(call.first()).scalar) < 16)
    refuse("a tensor descriptor whose blocks have rows of fewer than 16 bytes", "widen the block, or use `tl.load`");
}

void print(const BoundCall& call) {
  const Values& values = *call.first().items();
  if (values.empty() || !values.front().as<std::string>())
    refuse("`print` with no text first", "write `print(\"x\", x)`");
}

void conversion(const BoundCall& call) {
  if (isRunTime(call.first())) refuse(format("{} of a tensor", call.name()), "convert it with `.to()`");
}

void extreme(const BoundCall& call) {
  if (call.first().items()->size() < 2) refuse(format("{} of a tuple", call.name()), "pass the values one by one");
  const Values& values = *call.first().items();
  const auto asTensor = [](const Value& value) { return Tensor{.type = typeOf(value)}; };
  if (holdsRunTime(call.first())) checkPromotion(asTensor(values[0]), asTensor(values[1]));
}

void hostFunction(const BoundCall& call) {
  const auto isVariable = [](const auto& argument) { return holdsRunTime(argument.second); };
  if (std::ranges::none_of(call.arguments, isVariable)) return;
  refuse(format("`triton.{}` of a tensor", call.callee.name),
         call.callee.name == "cdiv" ? "write `tl.cdiv`" : "declare its argument `tl.constexpr`");
}

struct Rule {
  std::string_view names;  ///< each between spaces
  void (*check)(const BoundCall&);
};

constexpr auto kRules = std::to_array<Rule>({
    {" ceil cos erf exp exp2 floor log log2 rsqrt sigmoid sin sqrt ", wideFloats},
    {" div_rn sqrt_rn ", float32},
    {" fdiv softmax ", anyFloats},
    {" fdiv interleave join ", oneType},
    {" clamp fma maximum minimum ", promotedTensors},
    {" add mul sub where ", promotedPair},
    {" cast ", cast},
    {" full ", full},
    {" broadcast interleave join max_constancy max_contiguous multiple_of zeros_like ", noNumbers},
    {" rand rand4x randint randint4x randn randn4x ", noNumbers},
    {" rand rand4x randint randint4x randn randn4x ", randomOffsets},
    {" umulhi ", wideIntegers},
    {" clamp div_rn fma ", someFloat},
    {" argmax argmin cumprod cumsum flip max min ravel softmax sort sum xor_sum ", tileFirst},
    {" num_programs program_id static_assert static_range ", allConstant},
    {" arange ", arange},
    {" cat ", cat},
    {" cumprod ", cumprod},
    {" topk ", topk},
    {" dot ", dot},
    {" load ", access},
    {" store ", store},
    {" atomic_add atomic_and atomic_cas atomic_max atomic_min atomic_or atomic_xchg atomic_xor ", atomic},
    {" make_block_ptr ", blockPointer},
    {" advance ", blockOffsets},
    {" make_tensor_descriptor ", descriptor},
    {" builtins.print ", print},
    {" builtins.float builtins.int ", conversion},
    {" builtins.max builtins.min ", extreme},
    {" package.cdiv package.next_power_of_2 ", hostFunction},
});

}  // namespace

void checkCall(Emitter& emit, const prelude::Entry& callee, const Variables& arguments) {
  const BoundCall call{emit, callee, arguments};
  for (const auto& [name, spelling] : kMissing) {
    if (name == callee.qualifiedName) refuse(format("{}, which it does not have", call.name()), std::string(spelling));
  }
  if (findVariable(arguments, "block_shape")) {
    requireConstant(call, "block_shape");
  } else if (callee.space == "language") {
    for (const std::string_view parameter : kConstantParameters) requireConstant(call, parameter);
  }
  const std::string word = format(" {} ", callee.space == "language" ? callee.name : callee.qualifiedName);
  for (const Rule& rule : kRules) {
    if (rule.names.find(word) != std::string_view::npos) rule.check(call);
  }
}

}  // namespace despina::frontend::portability
