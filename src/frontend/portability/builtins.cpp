// Builtins that Triton lacks, and arguments that it wants at compile time, or at run time.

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

/// All that its libdevice has for AMD.
constexpr std::string_view kAmdsLibdevice =
    " abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh cyl_bessel_i0 cyl_bessel_i1 erf erfc erfcx"
    " erfinv exp exp2 expm1 fast_dividef fast_expf fast_tanhf floor fma fmod hypot ilogb isinf isnan j0 j1 ldexp lgamma"
    " llrint log log10 log1p log2 nearbyint nextafter pow round rsqrt signbit sin sinh sqrt tan tanh trunc y0 y1 ";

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

void noNumbers(const BoundCall& call) {
  for (const std::string_view name : {"a", "b", "input", "other", "offset", "offsets"}) {
    if (!call[name].isNumber()) continue;
    refuse(format("a compile-time number for `{}` of {}", name, call.name()), "assign it to a variable first");
  }
}

void staticAssert(const BoundCall& call) {
  if (call.first().as<bool>() || call.first().as<Tensor>()) return;
  refuse(format("`tl.static_assert` of {}", describe(call.first())), "compare it with something");
}

void assume(const BoundCall& call) {
  if (typeOf(call.first()) == scalarType(DType::I1)) return;
  refuse(format("`tl.assume` of {}", describe(call.first())), "assume one comparison of scalars");
}

void print(const BoundCall& call) {
  Values values = call["args"].items() ? *call["args"].items() : *call.first().items();
  const bool hasPrefix = call["args"].items() || (!values.empty() && values.front().as<std::string>());
  if (hasPrefix && !call["args"].items()) values.erase(values.begin());
  if (hasPrefix && std::ranges::all_of(values, &Value::isNumberOrTensor)) return;
  refuse(format("{} of anything but one text and then numbers", call.name()), "write `print(\"x\", x)`");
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

constexpr auto kRules = std::to_array<Rule>({
    {" num_programs program_id static_assert static_range ", allConstant},
    {" broadcast broadcast_to interleave join max_constancy max_contiguous multiple_of zeros_like ", noNumbers},
    {" rand rand4x randint randint4x randn randn4x ", noNumbers},
    {" static_assert ", staticAssert},
    {" assume ", assume},
    {" builtins.print device_print ", print},
    {" builtins.float builtins.int ", conversion},
    {" builtins.max builtins.min ", extreme},
    {" package.cdiv package.next_power_of_2 ", hostFunction},
});

}  // namespace

void checkCall(const BoundCall& call) {
  const prelude::Entry& callee = call.callee;
  const bool isOfAmdsLibdevice = callee.space == "libdevice" && call.emit.options.targets(Vendor::Amd);
  if (isOfAmdsLibdevice && kAmdsLibdevice.find(format(" {} ", callee.name)) == std::string_view::npos)
    refuse(format("{} on an AMD GPU", call.name()), "write it with the functions of `tl.extra.hip.libdevice`");
  for (const auto& [name, spelling] : kMissing) {
    if (name == callee.qualifiedName && !isOfAmdsLibdevice)
      refuse(format("{}, which it does not have", call.name()), std::string(spelling));
  }
  if (findVariable(call.arguments, "block_shape")) {
    requireConstant(call, "block_shape");
  } else if (callee.space == "language") {
    for (const std::string_view parameter : kConstantParameters) requireConstant(call, parameter);
  }
  const std::string word = format(" {} ", callee.space == "language"    ? callee.name
                                          : callee.space == "libdevice" ? callee.space
                                                                        : callee.qualifiedName);
  for (const std::span<const Rule> rules :
       {std::span<const Rule>(kRules), numberRules(), shapeRules(), memoryRules()}) {
    for (const Rule& rule : rules) {
      if (rule.names.find(word) != std::string_view::npos) rule.check(call);
    }
  }
}

}  // namespace despina::frontend::portability
