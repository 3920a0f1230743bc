#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/intrinsics/intrinsics.h"
#include "support/check.h"

namespace despina::frontend {

Intrinsic findIntrinsic(std::string_view space, std::string_view name) {
  std::vector<IntrinsicTable> tables;
  if (space == "builtins") tables = {pythonIntrinsics()};
  if (space == "language") {
    tables = {compileTimeIntrinsics(), shapeIntrinsics(),  elementwiseIntrinsics(),
              tileIntrinsics(),        memoryIntrinsics(), debuggingIntrinsics()};
  }
  for (const IntrinsicTable table : tables) {
    for (const NamedIntrinsic& entry : table) {
      if (entry.name == name) return entry.intrinsic;
    }
  }
  return nullptr;
}

const Value& Call::operator[](std::string_view name) const {
  const auto found =
      std::find_if(arguments_.begin(), arguments_.end(), [&](const auto& pair) { return pair.first == name; });
  DESPINA_CHECK(found != arguments_.end());
  return found->second;
}

void Call::refuse(std::string_view name, std::string_view wanted, const Value& found) const {
  const std::string message = format("`{}` of {} must be {}, not {}", name, this->name(), wanted, describe(found));
  const auto* tensor = found.as<Tensor>();
  if (!tensor || wanted.find("compile-time") == std::string_view::npos) fail("invalid-argument", message);
  const std::optional<int> parameter = emit.fn().parameterIndex(tensor->id);
  fail("not-constant", message,
       parameter ? format("declare the kernel's parameter as `{}: tl.constexpr`", emit.fn().parameters[*parameter].name)
                 : "it may depend only on literals, module constants and parameters declared as `tl.constexpr`");
}

Tensor Call::tensor(std::string_view name) const {
  const Value& value = (*this)[name];
  if (!value.isNumberOrTensor()) refuse(name, "a number or a tensor", value);
  return emit.tensor(value);
}

Tensor Call::pointer(std::string_view name) const {
  const Value& value = (*this)[name];
  if (!value.as<Tensor>() || !value.as<Tensor>()->isPointer()) refuse(name, "a pointer or a tile of pointers", value);
  return *value.as<Tensor>();
}

int64_t Call::integer(std::string_view name, const Value& value) const {
  const std::optional<Integer> number = emit.known(value).integer();
  if (!number) refuse(name, "a compile-time integer", value);
  if (number->bitLength() > 62)
    fail("out-of-range", format("{} is out of range for `{}` of {}", show(value), name, this->name()));
  return number->wrapped();
}

Values Call::several(std::string_view name) const {
  const Value& value = (*this)[name];
  return value.items() ? *value.items() : Values{value};
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  Values items = several(name);
  if (items.size() == 1 && items.front().items()) items = Values(*items.front().items());
  std::vector<int64_t> numbers;
  numbers.reserve(items.size());
  for (const Value& item : items) numbers.push_back(integer(name, item));
  return numbers;
}

Shape Call::shape(std::string_view name) const {
  Shape sizes = integers(name);
  requireValidShape(sizes);
  return sizes;
}

int Call::axis(std::string_view name, const Shape& shape) const {
  const int64_t axis = integer(name);
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    fail("invalid-axis",
         format("there is no axis {} in {}", axis, rank == 0 ? "a scalar" : "a tile of shape " + ir::toString(shape)),
         "axes count from 0, and from -1 at the end");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

bool Call::flag(std::string_view name) const {
  const Value value = emit.known((*this)[name]);
  if (value.as<Tensor>()) refuse(name, "a compile-time bool", value);
  return interpreter.truth(value);
}

std::string Call::text(std::string_view name) const {
  const Value& value = (*this)[name];
  if (!value.as<std::string>()) refuse(name, "a string", value);
  return *value.as<std::string>();
}

KernelType Call::dtype(std::string_view name, const Value& value) const {
  if (const auto* type = value.as<KernelType>()) return elementOf(*type);
  if (const auto* entry = value.as<prelude::Entry>(); entry && entry->name.starts_with("float8")) {
    fail("unsupported", format("{} is not supported on this architecture", entry->displayName()),
         "the 8-bit floats are `tl.float8e4nv` and `tl.float8e5`, and AMD's `tl.float8e4b8` and `tl.float8e5b16`");
  }
  refuse(name, "a dtype such as `tl.float32`", value);
}

size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> words) const {
  const Value& value = (*this)[name];
  if (value.isNone()) return 0;
  const auto* found =
      value.as<std::string>() ? std::find(words.begin(), words.end(), *value.as<std::string>()) : words.end();
  if (found != words.end()) return found - words.begin();
  refuse(name, "one of " + join(words, ", ", [](std::string_view word) { return format("'{}'", word); }), value);
}

}  // namespace despina::frontend
