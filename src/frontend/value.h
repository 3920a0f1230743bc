#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "despina/host.h"
#include "frontend/integer.h"
#include "ir/op.h"
#include "ir/type.h"
#include "support/format.h"

namespace despina::frontend {

namespace prelude {
class Entry;
}
struct Composite;
struct Function;

using HostPointer = std::shared_ptr<const Host>;
using ir::Shape;

/// A run-time scalar or tile. Its type knows what a pointer points to, which the IR does not.
struct Tensor {
  ir::ValueId id = ir::kNoValue;
  KernelType type;
  /// A constant in a variable declared `tl.constexpr`. It meets tensors with its type, and numbers as a number.
  bool isConstexpr = false;

  const Shape& shape() const { return type.shape; }
  int rank() const { return static_cast<int>(type.shape.size()); }
  DType dtype() const { return isPointer() ? DType::Pointer : type.scalar; }
  bool isPointer() const { return type.indirection > 0; }
};

/// One of the language's own modules.
struct Namespace {
  std::string_view name;
};

/// What a variable holds when no one value is right for it, as after branches that disagree on its type. That is a
/// mistake only if the variable is then read.
struct Poison {
  std::string name;
  std::string message;
  std::string hint;
  ir::LocationId cause = ir::kNowhere;
};

/// What an expression gives. All but a Tensor, and composites that hold one, are known at compile time.
class Value {
 public:
  using Variant = std::variant<std::monostate, bool, Integer, double, std::string, KernelType, Tensor, Namespace,
                               const prelude::Entry*, HostPointer, std::shared_ptr<const Composite>,
                               std::shared_ptr<const Function>, std::shared_ptr<const Poison>>;

  // The special members are out of line because the variant's are slow to compile.
  Value();
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  // NOLINTBEGIN(google-explicit-constructor)
  Value(bool value);
  Value(int value) : Value(Integer(value)) {}
  Value(int64_t value) : Value(Integer(value)) {}
  Value(Integer value);
  Value(double value);
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(KernelType type);
  Value(Tensor tensor);
  Value(Namespace space);
  Value(const prelude::Entry* entry);
  Value(HostPointer host);
  Value(Composite composite);
  Value(Function function);
  Value(Poison poison);
  // NOLINTEND(google-explicit-constructor)

  /// The value as a T, or null.
  template <typename T>
  const T* as() const {
    if constexpr (std::is_same_v<T, Composite> || std::is_same_v<T, Function> || std::is_same_v<T, Poison> ||
                  std::is_same_v<T, Host>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&variant_);
      return shared ? shared->get() : nullptr;
    } else if constexpr (std::is_same_v<T, prelude::Entry>) {
      const auto* entry = std::get_if<const T*>(&variant_);
      return entry ? *entry : nullptr;
    } else {
      return std::get_if<T>(&variant_);
    }
  }

  bool isNone() const { return variant_.index() == 0; }
  /// A compile-time bool, integer or float.
  bool isNumber() const { return as<bool>() || as<Integer>() || as<double>(); }
  bool isNumberOrTensor() const { return isNumber() || as<Tensor>(); }
  /// A bool counts, as in Python.
  std::optional<Integer> integer() const;
  /// Of any number; otherwise 0.
  double real() const;
  /// The items of a tuple or a record, or null.
  const std::vector<Value>* items() const;
  const Variant& variant() const { return variant_; }
  bool holdsTensor() const;

  /// As in Constant.
  HostPointer origin;

 private:
  Variant variant_;
};

using Values = std::vector<Value>;

/// A value made of others. Control flow carries one by carrying each tensor inside it.
struct Composite {
  enum class Kind : uint8_t {
    Tuple,        ///< lists too
    Set,          ///< distinct items, in no order
    Record,       ///< a named tuple or an aggregate of the class `type`
    Dictionary,   ///< keys and values by turns
    Slice,        ///< start, stop, step
    Range,        ///< start, stop, step, pipeline stages
    StaticRange,  ///< start, stop, step
    Method,       ///< function, receiver
    Iterator,     ///< what plain Python gets from `zip` or a generator: a tuple of its items, which can be read once
  };

  Kind kind = Kind::Tuple;
  Values items;
  Value type;
  std::vector<std::string> fields;
  /// Only plain Python tells a list from a tuple; in a `jit` function they are one.
  bool isList = false;
  /// Worked out by Value's constructor, which enforces the limits on the first two.
  int64_t weight = 0;
  int depth = 0;
  bool holdsTensor = false;
  /// Of an iterator, and shared by its copies.
  std::shared_ptr<bool> isUsedUp;

  Composite with(Values otherItems) const {
    return {.kind = kind,
            .items = std::move(otherItems),
            .type = type,
            .fields = fields,
            .isList = isList,
            .isUsedUp = isUsedUp};
  }
  /// Whether the two differ at most in their items.
  bool hasFormOf(const Composite& other) const;
  /// A tuple, a list or a named tuple, as opposed to an aggregate.
  bool isSequence() const;
};

Value tuple(Values items, bool isList = false);
Value iteratorOver(Value items);
Value tupleOf(const Shape& sizes);
/// A record if `type` is a class with that many fields, otherwise a tuple.
Value sequenceOf(const HostPointer& type, Values items);
/// The value as a composite of that kind, or null.
const Composite* composite(const Value& value, Composite::Kind kind);

/// Whether two values are interchangeable: the same tensors, and equal compile-time parts of the same types.
bool identical(const Value& left, const Value& right);
/// The value with each tensor inside it replaced, in order.
Value mapTensors(const Value& value, const std::function<Value(const Tensor&)>& replace);
std::vector<Tensor> tensorsIn(const Value& value);

Value fromConstant(const Constant& constant);
/// Nothing if part of the value exists only inside the compiler.
std::optional<Constant> toConstant(const Value& value);

KernelType scalarType(DType dtype);
KernelType withShape(KernelType type, Shape shape);
inline KernelType elementOf(KernelType type) { return withShape(std::move(type), {}); }
KernelType pointeeOf(const KernelType& pointer);
ir::Type lower(const KernelType& type);

/// As `tl` spells it: "float32", "pointer<int8>", "float16[64, 32]".
std::string spell(const KernelType& type);
/// Python's `str`.
std::string show(const Value& value);
/// For messages: "the integer 3", "a tile of float32 with shape [64]".
std::string describe(const Value& value);

/// Throws the Error for a mistake in the kernel. `translate` adds the place that was being compiled.
[[noreturn]] void fail(std::string name, std::string message, std::string hint = {});
/// "did you mean `load`?", or nothing if no candidate is close.
std::string suggestSpelling(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace despina::frontend
