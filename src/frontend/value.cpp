#include "frontend/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "despina/error.h"
#include "frontend/function.h"
#include "frontend/limits.h"
#include "frontend/prelude.h"
#include "support/check.h"

namespace despina::frontend {
namespace {

using Kind = Composite::Kind;

Values fromConstants(const std::vector<Constant>& constants) {
  Values values;
  values.reserve(constants.size());
  for (const Constant& constant : constants) values.push_back(fromConstant(constant));
  return values;
}

struct Import {
  Value operator()(std::monostate /*none*/) const { return {}; }
  Value operator()(const LargeInteger& value) const { return Integer::parse(value.digits).value_or(0); }
  Value operator()(const Builtin& builtin) const {
    if (const std::optional<Namespace> space = prelude::findNamespace(builtin.name)) return *space;
    if (const prelude::Entry* entry = prelude::find(builtin.name)) return entry;
    fail("undefined-name", format("the language has no `{}`", builtin.name));
  }
  Value operator()(const Sequence& sequence) const {
    Values items = fromConstants(sequence.items);
    if (sequence.type) return sequenceOf(sequence.type, std::move(items));
    if (sequence.kind == Sequence::Kind::Set) return Composite{Kind::Set, std::move(items)};
    return tuple(std::move(items), sequence.kind == Sequence::Kind::List);
  }
  Value operator()(const Mapping& mapping) const {
    Values items;
    for (size_t i = 0; i < mapping.keys.size(); ++i) {
      items.push_back(fromConstant(mapping.keys[i]));
      items.push_back(fromConstant(mapping.values[i]));
    }
    return Composite{Kind::Dictionary, std::move(items)};
  }
  Value operator()(const Placeholder& /*placeholder*/) const { internalError("a placeholder outside the arguments"); }
  Value operator()(const DescriptorPlaceholder& /*placeholder*/) const { return (*this)(Placeholder{}); }
  template <typename T>
  Value operator()(const T& value) const {
    return value;
  }
};

std::optional<Constant> exportComposite(const Composite& whole) {
  std::vector<Constant> items;
  for (const Value& item : whole.items) {
    std::optional<Constant> constant = toConstant(item);
    if (!constant) return std::nullopt;
    items.push_back(std::move(*constant));
  }
  if (whole.kind == Kind::Set) return Constant{Sequence{std::move(items), {}, Sequence::Kind::Set}};
  if (whole.kind == Kind::Tuple) {
    return Constant{Sequence{std::move(items), {}, whole.isList ? Sequence::Kind::List : Sequence::Kind::Tuple}};
  }
  if (const auto* type = whole.type.as<HostPointer>()) return Constant{Sequence{std::move(items), *type}};
  if (whole.kind != Kind::Dictionary) return std::nullopt;
  Mapping mapping;
  for (size_t i = 0; i < items.size(); ++i) (i % 2 == 0 ? mapping.keys : mapping.values).push_back(items[i]);
  return Constant{std::move(mapping)};
}

std::optional<Constant> exportValue(const Value& value) {
  if (value.isNone()) return Constant{};
  if (const auto* flag = value.as<bool>()) return Constant{*flag};
  if (const auto* number = value.as<Integer>()) {
    return number->fitsInt64() ? Constant{number->wrapped()} : Constant{LargeInteger{number->toString()}};
  }
  if (const auto* number = value.as<double>()) return Constant{*number};
  if (const auto* text = value.as<std::string>()) return Constant{*text};
  if (const auto* type = value.as<KernelType>()) return Constant{*type};
  if (const auto* host = value.as<HostPointer>()) return Constant{*host};
  if (const auto* space = value.as<Namespace>()) return Constant{Builtin{std::string(space->name)}};
  if (const auto* entry = value.as<prelude::Entry>()) return Constant{Builtin{entry->qualifiedName}};
  if (const auto* whole = value.as<Composite>()) return exportComposite(*whole);
  return std::nullopt;
}

std::string quoted(const Value& value) { return value.as<std::string>() ? format("'{}'", show(value)) : show(value); }

std::string describeComposite(const Composite& whole) {
  switch (whole.kind) {
    case Kind::Tuple: return format("a tuple of {} item{}", whole.items.size(), whole.items.size() == 1 ? "" : "s");
    case Kind::Record: return format("an instance of {}", describe(whole.type));
    case Kind::Set: return "a set";
    case Kind::Dictionary: return "a dictionary";
    case Kind::Slice: return "a slice";
    case Kind::Range:
    case Kind::StaticRange: return "a range";
    case Kind::Iterator: return "an iterator";
    case Kind::Method: break;
  }
  return "a method";
}

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t replaced = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, replaced});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(bool value) : variant_(value) {}
Value::Value(Integer value) : variant_(value) {}
Value::Value(double value) : variant_(value) {}
Value::Value(KernelType type) : variant_(std::move(type)) {}
Value::Value(Tensor tensor) : variant_(std::move(tensor)) {}
Value::Value(Namespace space) : variant_(space) {}
Value::Value(const prelude::Entry* entry) : variant_(entry) {}
Value::Value(HostPointer host) : variant_(std::move(host)) {}
Value::Value(Function function) : variant_(std::make_shared<const Function>(std::move(function))) {}
Value::Value(Poison poison) : variant_(std::make_shared<const Poison>(std::move(poison))) {}

Value::Value(std::string text) {
  if (std::ssize(text) > kMaxItems) fail("size-limit", format("this string is longer than the limit of {}", kMaxItems));
  variant_ = std::move(text);
}

Value::Value(Composite composite) {
  composite.weight = std::ssize(composite.items);
  composite.depth = 1;
  for (const Value& item : composite.items) {
    composite.holdsTensor = composite.holdsTensor || item.holdsTensor();
    if (const auto* inner = item.as<Composite>()) {
      composite.weight += inner->weight;
      composite.depth = std::max(composite.depth, inner->depth + 1);
    }
  }
  if (composite.weight > kMaxItems || composite.depth > kMaxTupleDepth) {
    fail("size-limit", format("this tuple is past the limit of {} items and {} levels", kMaxItems, kMaxTupleDepth));
  }
  variant_ = std::make_shared<const Composite>(std::move(composite));
}

std::optional<Integer> Value::integer() const {
  if (const auto* flag = as<bool>()) return Integer(*flag ? 1 : 0);
  return as<Integer>() ? std::optional(*as<Integer>()) : std::nullopt;
}

double Value::real() const { return as<double>() ? *as<double>() : integer().value_or(0).toDouble(); }

const Values* Value::items() const {
  const auto* whole = as<Composite>();
  return whole && (whole->kind == Kind::Tuple || whole->kind == Kind::Record) ? &whole->items : nullptr;
}

bool Value::holdsTensor() const { return as<Tensor>() || (as<Composite>() && as<Composite>()->holdsTensor); }

bool Composite::isSequence() const {
  return kind == Kind::Tuple || (type.as<Host>() && type.as<Host>()->isNamedTupleClass());
}

bool Composite::hasFormOf(const Composite& other) const {
  return kind == other.kind && items.size() == other.items.size() && identical(type, other.type);
}

Value tuple(Values items, bool isList) { return Composite{.items = std::move(items), .isList = isList}; }
Value tupleOf(const Shape& sizes) { return tuple(Values(sizes.begin(), sizes.end())); }

Value sequenceOf(const HostPointer& type, Values items) {
  const auto fields = type ? type->fields() : std::nullopt;
  if (!fields || fields->size() != items.size()) return tuple(std::move(items));
  return Composite{Kind::Record, std::move(items), type, *fields};
}

const Composite* composite(const Value& value, Kind kind) {
  const auto* whole = value.as<Composite>();
  return whole && whole->kind == kind ? whole : nullptr;
}

bool identical(const Value& left, const Value& right) {
  if (left.variant().index() != right.variant().index()) return false;
  if ((left.origin ? left.origin->identity() : nullptr) != (right.origin ? right.origin->identity() : nullptr))
    return false;
  const auto same = [&]<typename T>(const T& value) {
    const T& other = std::get<T>(right.variant());
    if constexpr (std::is_same_v<T, double>) {
      return std::bit_cast<uint64_t>(value) == std::bit_cast<uint64_t>(other);
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return value.id == other.id && value.type == other.type;
    } else if constexpr (std::is_same_v<T, Namespace>) {
      return value.name == other.name;
    } else if constexpr (std::is_same_v<T, HostPointer>) {
      return value->identity() == other->identity();
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Composite>>) {
      return value == other || (value->hasFormOf(*other) &&
                                std::equal(value->items.begin(), value->items.end(), other->items.begin(), identical));
    } else {
      return value == other;
    }
  };
  return std::visit(same, left.variant());
}

Value mapTensors(const Value& value, const std::function<Value(const Tensor&)>& replace) {
  if (const auto* tensor = value.as<Tensor>()) return replace(*tensor);
  const auto* whole = value.as<Composite>();
  if (!whole || !whole->holdsTensor) return value;
  Values items;
  items.reserve(whole->items.size());
  for (const Value& item : whole->items) items.push_back(mapTensors(item, replace));
  return whole->with(std::move(items));
}

std::vector<Tensor> tensorsIn(const Value& value) {
  std::vector<Tensor> tensors;
  mapTensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

Value fromConstant(const Constant& constant) {
  Value value = std::visit(Import{}, constant.value);
  value.origin = constant.origin;
  return value;
}

std::optional<Constant> toConstant(const Value& value) {
  std::optional<Constant> constant = exportValue(value);
  if (constant) constant->origin = value.origin;
  return constant;
}

Value iteratorOver(Value items) {
  return Composite{.kind = Kind::Iterator, .items = {std::move(items)}, .isUsedUp = std::make_shared<bool>()};
}

KernelType scalarType(DType dtype) { return {.scalar = dtype}; }

KernelType withShape(KernelType type, Shape shape) {
  type.shape = std::move(shape);
  return type;
}

KernelType pointeeOf(const KernelType& pointer) {
  return {.scalar = pointer.scalar, .indirection = static_cast<uint8_t>(pointer.indirection - 1)};
}

ir::Type lower(const KernelType& type) { return {type.indirection > 0 ? DType::Pointer : type.scalar, type.shape}; }

std::string spell(const KernelType& type) {
  static constexpr std::array<std::string_view, 17> kNames = {
      "int1",       "int8",     "int16",      "int32",       "int64",   "uint8",    "uint16",  "uint32", "uint64",
      "float8e4nv", "float8e5", "float8e4b8", "float8e5b16", "float16", "bfloat16", "float32", "float64"};
  if (!type.shape.empty()) return spell(elementOf(type)) + ir::toString(type.shape);
  if (type.indirection > 0) return format("{}pointer<{}>", type.readOnly ? "const_" : "", spell(pointeeOf(type)));
  return std::string(kNames.at(static_cast<size_t>(type.scalar)));
}

std::string show(const Value& value) {
  if (const auto* text = value.as<std::string>()) return *text;
  if (const auto* tensor = value.as<Tensor>()) return show(tensor->type);
  if (const auto* type = value.as<KernelType>()) {
    if (!type->shape.empty()) return show(elementOf(*type)) + ir::toString(type->shape);
    if (type->indirection > 0) return format("{}pointer<{}>", type->readOnly ? "const_" : "", show(pointeeOf(*type)));
    return isFloat(type->scalar) ? toString(*type) : spell(*type);
  }
  if (const Values* items = value.items()) {
    if (value.as<Composite>()->isList) return format("[{}]", join(*items, ", ", quoted));
    return format("({}{})", join(*items, ", ", quoted), items->size() == 1 ? "," : "");
  }
  const std::optional<Constant> constant = toConstant(value);
  return constant ? toString(*constant) : describe(value);
}

std::string describe(const Value& value) {
  if (value.isNone() || value.as<bool>()) return show(value);
  if (value.as<Integer>()) return "the integer " + show(value);
  if (value.as<double>()) return "the float " + show(value);
  if (value.as<std::string>()) return "the string " + quoted(value);
  if (const auto* type = value.as<KernelType>()) return "the type " + spell(*type);
  if (const auto* tensor = value.as<Tensor>()) {
    const std::string element = spell(elementOf(tensor->type));
    if (tensor->rank() == 0) return format("a run-time {}", element);
    return format("a tile of {} with shape {}", element, ir::toString(tensor->shape()));
  }
  if (const auto* space = value.as<Namespace>()) {
    return format("module '{}'", space->name == "language" ? "tl" : space->name);
  }
  if (const auto* entry = value.as<prelude::Entry>()) return format("`{}`", entry->displayName());
  if (const auto* host = value.as<Host>()) return host->describe();
  if (const auto* function = value.as<Function>()) return format("function '{}'", function->name());
  return value.as<Composite>() ? describeComposite(*value.as<Composite>()) : "nothing";
}

void fail(std::string name, std::string message, std::string hint) {
  Diagnostic diagnostic{.name = std::move(name), .message = std::move(message)};
  if (!hint.empty()) diagnostic.notes.push_back({std::move(hint)});
  throw Error(std::move(diagnostic));
}

std::string suggestSpelling(std::string_view word, const std::vector<std::string>& candidates) {
  constexpr size_t kLongestWord = 64;
  if (word.size() > kLongestWord) return {};
  std::string_view best;
  size_t bestDistance = word.size() / 3 + 1;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > kLongestWord || candidate.starts_with('_') != word.starts_with('_')) continue;
    if (const size_t distance = editDistance(word, candidate); distance < bestDistance) {
      best = candidate;
      bestDistance = distance;
    }
  }
  return best.empty() ? std::string() : format("did you mean `{}`?", best);
}

}  // namespace despina::frontend
