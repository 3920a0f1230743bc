// What Triton refuses of operators, names and variables.

#include <algorithm>
#include <bit>

#include "frontend/portability/portability.h"
#include "frontend/prelude.h"
#include "ir/element.h"

namespace despina::frontend::portability {
namespace {

using syntax::Operator;
using Kind = Composite::Kind;

constexpr auto kTensorAttributes = std::to_array<std::string_view>(
    {"T",           "abs",         "advance",      "argmax",      "argmin",     "associative_scan",
     "atomic_add",  "atomic_and",  "atomic_cas",   "atomic_max",  "atomic_min", "atomic_or",
     "atomic_xchg", "atomic_xor",  "broadcast_to", "cast",        "cdiv",       "ceil",
     "cos",         "cumprod",     "cumsum",       "dtype",       "erf",        "exp",
     "exp2",        "expand_dims", "flip",         "floor",       "gather",     "histogram",
     "item",        "log",         "log2",         "logical_and", "logical_or", "max",
     "min",         "numel",       "permute",      "ravel",       "reduce",     "reduce_or",
     "reshape",     "rsqrt",       "shape",        "sigmoid",     "sin",        "softmax",
     "sort",        "split",       "sqrt",         "sqrt_rn",     "store",      "sum",
     "to",          "trans",       "type",         "view",        "xor_sum"});

constexpr auto kPythonBuiltins = std::to_array<std::string_view>(
    {"float", "getattr", "hasattr", "int", "isinstance", "len", "list", "max", "min", "print", "range"});

bool isRunTimeNumber(const Value& value) { return isRunTime(value) && value.as<Tensor>()->dtype() != DType::I1; }

/// Despina's modules offer more of each other's names than Triton's do.
void checkModule(std::string_view module, std::string_view name, const prelude::Entry& builtin) {
  const auto isAmong = [&](std::string_view words) { return words.find(format(" {} ", name)) != words.npos; };
  if (builtin.space != "language") return;
  if (module == "math" && name != "tanh" &&
      !isAmong(" abs ceil cos div_rn erf exp exp2 fdiv floor fma log log2 rsqrt sin sqrt sqrt_rn umulhi "))
    refuse(format("`tl.math.{}`", name), format("write `tl.{}`", name));
  if (module == "tl" && isAmong(" extern_elementwise get_int_dtype item to_tensor "))
    refuse(format("`tl.{}`", name), format("write `tl.core.{}`", name));
}

bool haveOneType(const Value& first, const Value& second) {
  if (first.as<Poison>() || second.as<Poison>()) return true;
  if (isRunTime(first) || isRunTime(second))
    return isRunTime(first) && isRunTime(second) && first.as<Tensor>()->type == second.as<Tensor>()->type;
  const Composite* left = composite(first, Kind::Tuple);
  const Composite* right = composite(second, Kind::Tuple);
  if (left && right) return std::ranges::equal(left->items, right->items, haveOneType);
  return first.isNone() == second.isNone() && !left && !right;
}

/// Whether `x = value` works, which makes a tensor of all that Triton has no variables for.
bool isAssignable(const Value& value) {
  if (const Composite* items = composite(value, Kind::Tuple)) return std::ranges::all_of(items->items, isAssignable);
  return value.isNone() || value.isNumberOrTensor() || value.as<KernelType>() || composite(value, Kind::Record);
}

}  // namespace

bool isRunTime(const Value& value) { return value.as<Tensor>() && !value.as<Tensor>()->isConstexpr; }

void checkResult(const Value& value) {
  const auto* tile = value.as<Tensor>();
  if (!tile) return;
  if (!std::ranges::all_of(tile->shape(), [](uint64_t size) { return std::has_single_bit(size); })) {
    refuse(format("a tile of shape {}, whose sizes are not all powers of two", ir::toString(tile->shape())),
           "round each size up with `triton.next_power_of_2`, and mask the lanes that are left over");
  }
}

void checkGlobal(const Function& reader, std::string_view name, const Value& value) {
  const auto* builtin = value.as<prelude::Entry>();
  if (builtin && builtin->space == "builtins" && builtin->name == name) {
    if (std::ranges::count(kPythonBuiltins, name) > 0 || name == "breakpoint" || name == "Ellipsis") return;
    refuse(format("Python's `{}`", name), prelude::findPublic("language", name) && name != "tuple"
                                              ? format("write `tl.{}`", name)
                                              : "for constants, call it in a `@triton.constexpr_function`");
  }
  if (!reader.host || reader.host->isPortableGlobal(name)) return;
  const auto* host = value.as<Host>();
  refuse(format("the global `{}`", name),
         host && host->source()
             ? "put it under `@triton.jit`, or under `@triton.constexpr_function` if it takes only constants"
             : format("define it as `{} = tl.constexpr(...)`, or pass it as a `tl.constexpr` argument", name));
}

void checkUnary(Operator op, const Value& operand) {
  if (op == Operator::Plus && isRunTime(operand)) refuse("a unary `+` on a tensor", "leave it out");
  if (op == Operator::Not && isRunTimeNumber(operand))
    refuse(format("`not` on {}", describe(operand)), "write `x == 0`");
}

void checkConversion(const Value& value, DType to) {
  if (!value.isNumberOrTensor()) return;
  const DType from = lower(typeOf(value)).dtype;
  if (from == DType::Pointer && to != DType::I1 && bitWidth(to) < 64)
    refuse(format("converting a pointer to {}", spell(scalarType(to))), "go through int64");
  if (isFloat(from) == isFloat(to) || !(ir::isFloat8(from) || ir::isFloat8(to))) return;
  refuse(format("converting {} to {}", describe(value), spell(scalarType(to))),
         value.isNumber() ? "write it as a float" : "go through float32, with `.to()`");
}

void checkPromotion(const Value& left, const Value& right) {
  for (const auto& [narrow, other] : {std::pair(left, right), std::pair(right, left)}) {
    if (!isRunTime(narrow) || !ir::isFloat8(narrow.as<Tensor>()->dtype()) || !other.isNumberOrTensor()) continue;
    if (other.isNumber() ? other.real() == 0 : isFloat(other.as<Tensor>()->dtype())) continue;
    refuse(format("arithmetic on {} and {}", describe(left), describe(right)), "convert with `.to(tl.float32)`");
  }
}

void checkBinary(Operator op, const Value& left, const Value& right) {
  if (!isRunTime(left) && !isRunTime(right)) return;
  if (op >= Operator::Equal && op <= Operator::GreaterEqual) {
    if (left.isNone() || right.isNone()) refuse("comparing a tensor with None", "write `is None` or `is not None`");
    if (isRunTime(left) && left.as<Tensor>()->isPointer())
      refuse("comparing pointers", "convert them with `.to(tl.int64)`");
  }
  if (op == Operator::Power) refuse("`**` on a tensor", "write `x * x`, or `libdevice.pow(x, y)`");
  if (op == Operator::MatMul) refuse("`@`", "write `tl.dot(a, b)`");
  if (op == Operator::And || op == Operator::Or) {
    if (!isRunTime(left) || !isRunTime(right) || (!isRunTimeNumber(left) && !isRunTimeNumber(right))) return;
    refuse(format("`{}` on {} and {}", toString(op), describe(left), describe(right)),
           "compare each with zero, or choose with `tl.where`");
  }
  // A comparison makes a tensor of a number first.
  const auto compared = [](const Value& value) { return value.isNumber() ? Tensor{.type = typeOf(value)} : value; };
  if (op < Operator::Equal) checkPromotion(left, right);
  if (op >= Operator::Equal && op <= Operator::GreaterEqual) checkPromotion(compared(left), compared(right));
}

void checkIndex(const Value& object, const Value& index) {
  const Values parts = index.items() ? *index.items() : Values{index};
  if (!isRunTime(object)) {
    if (object.isNumber()) refuse("indexing a compile-time number", "make a tile of it with `tl.full`");
    if (std::ranges::any_of(parts, isRunTime))
      refuse("a variable as the index of a tuple", "declare it `tl.constexpr`, or loop with `tl.static_range`");
    return;
  }
  const auto keepsElements = [](const Value& part) {
    const Composite* slice = composite(part, Kind::Slice);
    return part.isNone() || (slice && std::ranges::all_of(slice->items, &Value::isNone));
  };
  if (std::ranges::all_of(parts, keepsElements)) return;
  refuse("any index of a tile but `None` and `:`",
         "load just that part, pick with `tl.gather`, or write `tl.sum(tl.where(tl.arange(0, N) == i, x, 0))`");
}

void checkAttribute(const Emitter& emit, const syntax::Expr& expr, const Value& object, const Value& found) {
  const std::string& name = expr.text;
  if (const auto* builtin = found.as<prelude::Entry>()) checkModule(expr[0].text, name, *builtin);
  const bool isOfTensors = std::ranges::count(kTensorAttributes, name) > 0;
  if (object.isNumber() && isOfTensors && name != "type") {
    refuse(format("`.{}` of a compile-time number", name),
           name == "to" ? "write `tl.cast(x, dtype)`" : "assign it to a variable first, which makes it a tensor");
  }
  if (!isRunTime(object)) return;
  const Tensor& tensor = *object.as<Tensor>();
  if (!isOfTensors) {
    refuse(format("`.{}` of a tensor", name),
           prelude::findPublic("language", name) ? format("write `tl.{}(x)`", name) : "declare it `tl.constexpr`");
  }
  if (name == "T" && tensor.rank() != 2) refuse("`.T` of a tile that is not a matrix", "write `tl.permute`");
  const std::optional<int> parameter = emit.fn().parameterIndex(tensor.id);
  if (parameter && name == "to" && emit.fn().parameters[*parameter].name == expr[0].text &&
      *parameter < std::ssize(emit.options.facts) && emit.options.facts[*parameter].isOne) {
    refuse(format("`.{}` of `{}`, which it makes a compile-time number when it is 1, as here", name, expr[0].text),
           "convert with `tl.cast(x, dtype)`, or list the parameter in `do_not_specialize`");
  }
}

void checkFormatted(const Value& value) {
  if (isRunTime(value)) refuse("a tensor in an f-string", "print it as an argument of its own");
}

void checkAssignment(const syntax::Stmt& stmt, const Value& value, const Variables& variables) {
  const std::string& name = stmt.items[1]->text;
  if (stmt.kind == syntax::StmtKind::Annotated && saysConstexpr(stmt.items[2])) {
    const Value* earlier = findVariable(variables, name);
    if (earlier && !earlier->as<Poison>()) refuse(format("declaring `{}` a second time", name), "use a new name");
  } else if (!isAssignable(value)) {
    refuse(format("{} in a variable", describe(value)), "declare the variable `tl.constexpr`");
  }
}

void checkComprehension(Emitter& emit, const syntax::Expr& clause, const Value& iterable) {
  if (clause.items.size() > 2)
    emit.warn("differs-from-triton", "Triton ignores the `if` of a comprehension", "add to a tuple under an `if`");
  if (iterable.items()) return;
  refuse("a comprehension over anything but a tuple", "add to a tuple, in a `for` over `tl.static_range`");
}

void checkCondition(const Value& value) {
  if (isRunTime(value)) checkConversion(value, DType::I1);
  if (value.as<Tensor>() || value.isNone() || value.integer()) return;
  refuse(format("{} as a condition", describe(value)), "compare it with something, as in `x is not None` or `x != 0`");
}

void checkLoopCondition(const Value& value) {
  if (!isRunTime(value)) refuse("a `while` on a compile-time value", "assign it to a variable, and test that");
  if (isRunTimeNumber(value) || value.as<Tensor>()->rank() > 0)
    refuse(format("a `while` on {}", describe(value)), "test a single comparison, as in `x != 0`");
}

void checkAlternatives(const Value& chooser, const Value& first, const Value& second) {
  if (chooser.as<Tensor>()->rank() > 0) refuse("`if` on a tile", "write `tl.where(condition, x, y)`");
  if (!first.as<Tensor>() && !first.isNone())
    refuse(format("choosing {} at run time", describe(first)), "write an `if` statement");
  checkSameType(first, second, "this expression", "a run-time branch");
}

void checkSameType(const Value& first, const Value& second, std::string_view what, std::string_view where) {
  if (haveOneType(first, second)) return;
  refuse(format("{} being both {} and {} in {}", what, describe(first), describe(second), where),
         "give it one type and shape throughout, with `.to()`, `tl.full` or `tl.zeros`; or use another name");
}

void checkSameTypes(const Variables& first, const Variables& second, std::string_view where) {
  for (const auto& [name, value] : first) {
    if (const Value* other = findVariable(second, name)) checkSameType(value, *other, format("`{}`", name), where);
  }
}

}  // namespace despina::frontend::portability
