#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"
#include "frontend/limits.h"
#include "frontend/prelude.h"

namespace despina::frontend {
namespace {

using Kind = Composite::Kind;
using Binding = FunctionSource::Binding;

constexpr int64_t kItemsCopiedInAStep = 16;

Value method(const Value& function, const Value& receiver) { return Composite{Kind::Method, {function, receiver}}; }

/// Whether a name means what it does everywhere, as `tl` and `min` do, so that no launch need check it.
bool isConventional(std::string_view name, const Constant& value) {
  const auto* host = std::get_if<HostPointer>(&value.value);
  const auto* builtin = std::get_if<Builtin>(&value.value);
  if (host) return (name == "tl" || name == "triton") && (*host)->isFixed();
  return builtin && builtin->name == format("builtins.{}", name);
}

/// The class of the prelude that has a plain value's methods.
const prelude::Entry* classOf(const Value& value) {
  if (value.integer()) return prelude::find("builtins._Integer");
  if (value.as<std::string>()) return prelude::find("builtins._Text");
  return composite(value, Kind::Dictionary) ? prelude::find("builtins._Dictionary") : nullptr;
}

std::string attributeHint(const Value& object, std::string_view name) {
  if (const auto* host = object.as<Host>()) return suggestSpelling(name, host->names());
  if (const auto* space = object.as<Namespace>()) return suggestSpelling(name, prelude::namesIn(space->name));
  if (const Composite* record = composite(object, Kind::Record)) return suggestSpelling(name, record->fields);
  const auto* tensor = object.as<Tensor>();
  if (!tensor) return {};
  constexpr std::array<std::string_view, 6> kOfArrays = {"stride", "strides", "size", "ndim", "dim", "data_ptr"};
  if (tensor->isPointer() && std::find(kOfArrays.begin(), kOfArrays.end(), name) != kOfArrays.end()) {
    return "a kernel gets only the address of a tensor; pass its strides and sizes as arguments of their own";
  }
  if (name == "astype" || name == "float" || name == "half" || name == "long") return "convert with `.to(tl.float32)`";
  std::vector<std::string> names = prelude::namesIn("language");
  names.insert(names.end(), {"shape", "numel", "to"});
  return suggestSpelling(name, names);
}

}  // namespace

bool isBuiltin(const Value& value, std::string_view qualifiedName) {
  return value.as<prelude::Entry>() && value.as<prelude::Entry>()->qualifiedName == qualifiedName;
}

bool Read::stillHolds() const {
  if (isUntouched && isUntouched()) return true;
  return owner && (isAttribute ? owner->attribute(name) : owner->lookUp(name)) == value;
}

Value Interpreter::resolve(const Value& value) {
  const auto* entry = value.as<prelude::Entry>();
  if (!entry || entry->statement().kind != syntax::StmtKind::Assign) return value;
  return evaluateIn(entry->function(), *entry->statement().items[0]);
}

std::optional<Value> Interpreter::read(const HostPointer& owner, std::string_view name, bool isAttribute) {
  const auto earlier = std::find_if(reads.begin(), reads.end(), [&](const Read& other) {
    return other.name == name && other.isAttribute == isAttribute && other.owner &&
           other.owner->identity() == owner->identity();
  });
  std::optional<Constant> found;
  if (earlier != reads.end()) {
    found = earlier->value;
  } else {
    // Watching first means that a change in between is noticed.
    Host::Guard isUntouched = owner->isFixed() ? nullptr : owner->watch(name, isAttribute);
    found = isAttribute ? owner->attribute(name) : owner->lookUp(name);
    const bool isSettled = found ? isConventional(name, *found) : name.starts_with("__");
    if (!owner->isFixed() && !isSettled) {
      reads.push_back({owner, std::string(name), isAttribute, found, std::move(isUntouched)});
    }
  }
  if (!found) return std::nullopt;
  const Value value = resolve(fromConstant(*found));
  step(value.as<Composite>() ? value.as<Composite>()->weight / kItemsCopiedInAStep : 0);
  return value;
}

std::optional<Value> Interpreter::findGlobal(std::string_view name) {
  const Function& function = frame_->function;
  if (function.host) {
    if (std::optional<Value> found = read(function.host, name, false)) return found;
  } else if (name == "tl" || name == "libdevice") {
    return Namespace{name == "tl" ? "language" : "libdevice"};
  } else if (function.entry) {
    const prelude::Entry* sibling = prelude::find(function.entry->space, name);
    if (sibling && sibling->file == function.entry->file) return resolve(sibling);
  }
  const prelude::Entry* builtin = prelude::find("builtins", name);
  return builtin ? std::optional(resolve(builtin)) : std::nullopt;
}

Value Interpreter::lookUp(std::string_view name) {
  const Value* local = state().find(name);
  for (const Enclosure* outer = frame_->outer; outer && !local; outer = outer->outer) {
    local = findVariable(outer->variables(), name);
  }
  if (local) {
    if (const auto* poison = local->as<Poison>()) raise(*poison);
    return *local;
  }
  if (std::optional<Value> global = findGlobal(name)) {
    if (isStrict()) portability::checkGlobal(frame_->function, name, *global);
    return std::move(*global);
  }
  std::vector<std::string> candidates =
      frame_->function.host ? frame_->function.host->names() : std::vector<std::string>();
  for (const auto& [variable, value] : state().variables) candidates.emplace_back(variable);
  fail("undefined-name", format("`{}` is not defined", name),
       prelude::find("language", name) ? format("did you mean `tl.{}`?", name) : suggestSpelling(name, candidates));
}

std::optional<Value> Interpreter::classAttribute(const Value& type, std::string_view name) {
  if (const auto* host = type.as<HostPointer>()) return read(*host, name, true);
  const auto* entry = type.as<prelude::Entry>();
  const Stmt* member =
      entry->statement().kind == syntax::StmtKind::Class ? memberOf(entry->statement(), name) : nullptr;
  if (!member) return std::nullopt;
  if (member->kind != syntax::StmtKind::Function) return evaluateIn(entry->function(), *member->items[0]);
  return Function{
      .module = entry->function().module, .definition = member, .entry = entry, .binding = bindingOf(*member)};
}

std::optional<Value> Interpreter::instanceAttribute(const Value& object, const Value& type, std::string_view name) {
  std::optional<Value> found = classAttribute(type, name);
  if (!found) return found;
  const Function* function = found->as<HostPointer>() ? functionOf(*found->as<HostPointer>()) : found->as<Function>();
  if (!function || function->binding == Binding::Static) return found;
  return function->binding == Binding::Property ? inlineCall(*function, {{object}}) : method(*found, object);
}

std::optional<Value> Interpreter::tensorAttribute(const Value& object, std::string_view name) {
  if (name == "dtype") return elementOf(typeOf(object));
  if (name == "type") return object.isNumber() ? callBuiltin("constexpr_type", {object}) : typeOf(object);
  if (name == "shape") return tupleOf(typeOf(object).shape);
  if (name == "numel") return ir::elementCount(typeOf(object).shape);
  if (name == "to") return method(prelude::find("language.cast"), object);
  if (std::optional<Value> own = instanceAttribute(object, prelude::find("language.tensor"), name)) return own;
  const prelude::Entry* function = name.starts_with('_') ? nullptr : prelude::find("language", name);
  if (!function || !function->function().definition) return std::nullopt;
  return method(function, object);
}

/// The methods of numbers, strings, tuples and dictionaries. The prelude has the commonest, and Python the rest.
std::optional<Value> Interpreter::constantAttribute(const Value& object, std::string_view name) {
  const prelude::Entry* type = classOf(object);
  if (std::optional<Value> found = type ? instanceAttribute(object, type, name) : std::nullopt) return found;
  const Composite* sequence = composite(object, Kind::Tuple);
  const bool isImmutable = object.isNumber() || object.as<std::string>() || sequence;
  const HostPointer& host = frame_->function.host;
  if (!isImmutable || !host) return std::nullopt;
  const Values operands = {sequence ? tuple(sequence->items) : object, std::string(name)};
  return isTrue(askHost(*host, "hasattr", operands).value_or(false)) ? askHost(*host, "getattr", operands)
                                                                     : std::nullopt;
}

std::optional<Value> Interpreter::findAttribute(const Value& object, std::string_view name) {
  if (const auto* space = object.as<Namespace>()) {
    if (const std::optional<Namespace> inner = prelude::findNamespace(*space, name)) return *inner;
    const prelude::Entry* entry =
        frame_->function.entry ? prelude::find(space->name, name) : prelude::findPublic(space->name, name);
    return entry ? std::optional(resolve(entry)) : std::nullopt;
  }
  std::optional<Value> found = object.origin ? read(object.origin, name, true) : std::nullopt;
  if (found) return found;
  if (object.as<Host>() || object.as<prelude::Entry>()) {
    found = classAttribute(object, name);
  } else if (object.isNumberOrTensor()) {
    found = tensorAttribute(object, name);
  } else if (const auto* type = object.as<KernelType>()) {
    found = typeAttribute(*type, name);
  } else if (const Composite* record = composite(object, Kind::Record)) {
    const auto field = std::find(record->fields.begin(), record->fields.end(), name);
    if (field == record->fields.end()) return instanceAttribute(object, record->type, name);
    const Value& value = record->items[field - record->fields.begin()];
    if (const auto* poison = value.as<Poison>()) raise(*poison);
    return value;
  }
  if (!found) found = constantAttribute(object.as<Tensor>() ? emit.known(object) : object, name);
  // In Triton a compile-time value is wrapped in a constexpr, whose `value` it is.
  if (!found && name == "value" && !emit.known(object).as<Tensor>()) return emit.known(object);
  return found;
}

Value Interpreter::attribute(const Value& object, std::string_view name) {
  if (std::optional<Value> found = findAttribute(object, name)) return std::move(*found);
  fail("unknown-attribute", format("{} has no attribute `{}`", describe(object), name), attributeHint(object, name));
}

Values Interpreter::itemsOf(const Value& iterable) {
  if (const std::optional<Value> items = applyToObjects("tuple", {iterable})) return itemsOf(*items);
  if (const auto* text = iterable.as<std::string>()) return itemsOf(tuple(charactersOf(*text)));
  const auto* whole = iterable.as<Composite>();
  if (whole && whole->kind == Kind::Set) fail("not-iterable", "the items of a set have no order", "use a tuple");
  if (whole && whole->kind == Kind::Iterator) {
    // What is left of it depends on where its first reader stopped.
    if (std::exchange(*whole->isUsedUp, true)) unsupported("reading an iterator twice");
    return itemsOf(whole->items[0]);
  }
  step(whole ? std::ssize(whole->items) : 0);
  if (const Values* items = iterable.items()) return *items;
  Values items;
  if (whole && whole->kind == Kind::Dictionary) {
    for (size_t i = 0; i < whole->items.size(); i += 2) items.push_back(whole->items[i]);
    return items;
  }
  if (!whole || (whole->kind != Kind::Range && whole->kind != Kind::StaticRange)) {
    fail("not-iterable", format("{} has no items to go through", describe(iterable)));
  }
  std::array<Integer, 3> bounds;
  for (size_t i = 0; i < bounds.size(); ++i) {
    const std::optional<Integer> bound = emit.known(whole->items[i]).integer();
    if (!bound) fail("not-constant", "this range is unrolled, so its bounds must be known at compile time");
    bounds[i] = *bound;
  }
  const auto& [start, stop, stride] = bounds;
  for (Integer i = start; stride.isNegative() ? i > stop : i < stop; i = i + stride) {
    if (std::ssize(items) == kMaxItems)
      fail("length-limit", format("at most {} iterations can be unrolled", kMaxItems));
    step();
    items.emplace_back(i);
  }
  return items;
}

}  // namespace despina::frontend
