#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "frontend/constant_operators.h"
#include "frontend/intrinsics/intrinsics.h"

namespace despina::frontend {
namespace {

using Kind = Composite::Kind;

Value length(Call& call) {
  const Value& value = call["value"];
  if (std::optional<Value> own = call.interpreter.applyToObjects("len", {value})) return std::move(*own);
  if (const Composite* set = composite(value, Kind::Set)) return int64_t{std::ssize(set->items)};
  if (const auto* tensor = value.as<Tensor>(); tensor && tensor->rank() > 0) return tensor->shape().front();
  return int64_t{std::ssize(call.interpreter.itemsOf(value))};
}

bool isInstanceOfBuiltin(const Value& value, std::string_view type, bool tellsLists) {
  const auto* dtype = value.as<KernelType>();
  if (type == "language.tensor") return value.as<Tensor>() != nullptr;
  if (type == "language.constexpr") return !value.as<Tensor>() && !value.as<Composite>();
  if (type == "language.dtype") return dtype != nullptr;
  if (type == "language.pointer_type") return dtype && dtype->indirection > 0 && dtype->shape.empty();
  if (type == "language.block_type") return dtype && !dtype->shape.empty();
  if (type == "builtins.bool") return value.as<bool>() != nullptr;
  if (type == "builtins.int") return value.integer().has_value();
  if (type == "builtins.float") return value.as<double>() != nullptr;
  if (type == "builtins.str") return value.as<std::string>() != nullptr;
  const bool isSequence = type == "builtins.tuple" || type == "builtins.list" || type == "language.tuple";
  if (!isSequence || !value.items() || !value.as<Composite>()->isSequence()) return false;
  return !tellsLists || value.as<Composite>()->isList == (type == "builtins.list");
}

bool isInstance(const Value& value, const Value& type, Interpreter& interpreter) {
  if (const Values* types = type.items()) {
    return std::any_of(types->begin(), types->end(),
                       [&](const Value& one) { return isInstance(value, one, interpreter); });
  }
  const Composite* record = composite(value, Kind::Record);
  if (record && identical(record->type, type)) return true;
  if (const auto* entry = type.as<prelude::Entry>()) {
    return isInstanceOfBuiltin(value, entry->qualifiedName, interpreter.isInPlainPython());
  }
  // Only the host knows which of its classes derive from which.
  const auto* host = type.as<Host>();
  if (!host || value.as<Tensor>() || (record && !record->type.as<Host>())) return false;
  const std::optional<Value> holds = record ? interpreter.askHost(*host, "issubclass", {record->type, type})
                                            : interpreter.askHost(*host, "isinstance", {value, type});
  return holds && isTrue(*holds);
}

Value toInteger(Call& call) {
  const Value& value = call["value"];
  if (std::optional<Value> own = call.interpreter.applyToObjects("int", {value})) return std::move(*own);
  if (const auto* tensor = value.as<Tensor>())
    return isFloat(tensor->dtype()) || tensor->dtype() == DType::I1 ? call.emit.cast(value, DType::I32) : *tensor;
  if (const auto* real = value.as<double>(); real && std::isfinite(*real)) return Integer::fromDouble(*real);
  const std::optional<Integer> number =
      value.as<std::string>() ? Integer::parse(*value.as<std::string>()) : value.integer();
  if (!number) call.refuse("value", "a finite number or its digits", value);
  return *number;
}

Value toFloat(Call& call) {
  const Value& value = call["value"];
  if (std::optional<Value> own = call.interpreter.applyToObjects("float", {value})) return std::move(*own);
  if (const auto* tensor = value.as<Tensor>())
    return isFloat(tensor->dtype()) ? *tensor : call.emit.cast(value, DType::F32);
  if (value.isNumber()) return value.real();
  const std::string text = call.text("value");
  char* end = nullptr;
  const double real = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0') call.refuse("value", "a number", value);
  return real;
}

Value getAttribute(Call& call) {
  const Values& fallback = *call["default"].items();
  if (fallback.empty()) return call.interpreter.attribute(call["value"], call.text("name"));
  return call.interpreter.findAttribute(call["value"], call.text("name")).value_or(fallback.front());
}

Value toText(Call& call) {
  const Value value = call.emit.known(call["value"]);
  return call.interpreter.applyToObjects("str", {value}).value_or(show(value));
}

Value toTuple(Call& call) { return tuple(call.interpreter.itemsOf(call["items"])); }
Value toList(Call& call) { return tuple(call.interpreter.itemsOf(call["items"]), call.interpreter.isInPlainPython()); }

constexpr auto kPython = std::to_array<NamedIntrinsic>({
    {"len", length},
    {"breakpoint", setBreakpoint},
    {"isinstance", [](Call& call) -> Value { return isInstance(call["value"], call["types"], call.interpreter); }},
    {"hasattr",
     [](Call& call) -> Value { return call.interpreter.findAttribute(call["value"], call.text("name")).has_value(); }},
    {"getattr", getAttribute},
    {"int", toInteger},
    {"float", toFloat},
    {"str", toText},
    {"tuple", toTuple},
    {"list", toList},
    {"slice", makeSlice},
    {"range", [](Call& call) { return makeRange(call, Kind::Range, 0); }},
});

}  // namespace

IntrinsicTable pythonIntrinsics() { return kPython; }

Value makeSlice(Call& call) { return Composite{Kind::Slice, {call["start"], call["stop"], call["step"]}}; }

Value makeRange(Call& call, Kind kind, int64_t stages) {
  for (const std::string_view name : {"arg1", "arg2", "step"}) {
    const Value& bound = call[name];
    if (bound.isNone() && name != "arg1") continue;
    if (kind == Kind::StaticRange) call.integer(name);
    const auto* tensor = bound.as<Tensor>();
    const bool isWhole = tensor ? (tensor->rank() == 0 || call.emit.elementwise) && isInteger(tensor->dtype())
                                : bound.integer().has_value();
    if (!isWhole) call.refuse(name, "a single integer", bound);
  }
  const bool fromZero = call["arg2"].isNone();
  const Value step = call["step"].isNone() ? Value(1) : call["step"];
  if (call.emit.known(step).integer() == 0) fail("invalid-argument", "the step of a range cannot be zero");
  return Composite{kind, {fromZero ? Value(0) : call["arg1"], call[fromZero ? "arg1" : "arg2"], step, stages}};
}

}  // namespace despina::frontend
