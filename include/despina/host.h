#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "despina/dtype.h"
#include "despina/export.h"

// How the compiler sees the program around a kernel: values that are known at compile time, and a Host for each
// object that it cannot hold by value.

namespace despina {

/// A type of the kernel language: a number or a pointer, or with a shape a tile of them.
struct KernelType {
  DType scalar = DType::I32;  ///< what is left when every pointer has been followed
  uint8_t indirection = 0;    ///< 1 for a pointer, 2 for a pointer to one
  bool readOnly = false;
  std::vector<int64_t> shape;

  bool operator==(const KernelType&) const = default;
};

class Host;
struct Constant;

/// An integer that int64_t cannot hold, in decimal.
struct LargeInteger {
  std::string digits;

  bool operator==(const LargeInteger&) const = default;
};

/// A name that the language itself declares, such as "language.load" or "libdevice.pow".
struct Builtin {
  std::string name;

  bool operator==(const Builtin&) const = default;
};

/// Stands in a kernel's arguments for a scalar or a pointer that each launch supplies.
struct Placeholder {
  KernelType type;

  bool operator==(const Placeholder&) const = default;
};

/// Stands for a tensor descriptor made on the host. Each launch supplies its base, which is aligned to 16 bytes, then
/// an i32 size for every axis, then an i64 stride for every axis. The last stride is 1, and the others keep the base's
/// alignment.
struct DescriptorPlaceholder {
  DType dtype = DType::F32;
  std::vector<int64_t> blockShape;
  bool padsWithNan = false;

  bool operator==(const DescriptorPlaceholder&) const = default;
};

/// With a `type`, a named tuple or an aggregate, whose items follow that class's fields.
struct Sequence {
  enum class Kind : uint8_t { Tuple, List, Set };

  std::vector<Constant> items;
  std::shared_ptr<const Host> type;
  Kind kind = Kind::Tuple;
};

struct Mapping {
  std::vector<Constant> keys;
  std::vector<Constant> values;
};

/// A compile-time value. The default is None.
struct Constant {
  std::variant<std::monostate, bool, int64_t, LargeInteger, double, std::string, KernelType, Builtin, Sequence, Mapping,
               std::shared_ptr<const Host>, Placeholder, DescriptorPlaceholder>
      value;
  /// The object that the value was taken from, where that matters: an IntEnum's member is more than its number.
  std::shared_ptr<const Host> origin;
};

/// Whether two values compile alike: 1, 1.0 and True differ, as do 0.0 and -0.0, and NaN equals itself.
DESPINA_API bool operator==(const Constant& left, const Constant& right);
DESPINA_API size_t hash(const Constant& constant);
/// As Python would print it; a placeholder as in a signature.
DESPINA_API std::string toString(const Constant& constant);

/// "fp32", "*fp16", "*ki8" for a pointer that is only read, "i32[64, 32]".
DESPINA_API std::string toString(const KernelType& type);
/// The inverse, for numbers and pointers.
DESPINA_API std::optional<KernelType> parseKernelType(std::string_view text);
/// The type that a parameter's annotation names in words: also "tl.int64", "double", "const float*".
DESPINA_API std::optional<KernelType> parseAnnotation(std::string_view text);

/// The text of one function, from the start of the line of its `def` or of a decorator. It may be indented.
struct FunctionSource {
  /// What reading the function through an instance of its class gives.
  enum class Binding : uint8_t { Method, Static, Property };

  std::string path;
  std::string text;
  int firstLine = 1;
  /// A function that is not marked `jit` is called through its Host, unless an argument is a run-time value.
  bool isJit = true;
  Binding binding = Binding::Method;
};

/// An object outside the compiler: a function, a module, a class or anything else. Python implements this with live
/// objects, and kernel files with their syntax trees. Any method may be called from any thread, and may throw Error.
class DESPINA_API Host {
 public:
  using Keywords = std::vector<std::pair<std::string, Constant>>;
  /// A test that every launch makes, of whether something that went into the kernel is still so.
  using Guard = std::function<bool()>;

  /// What running the host's own code gave. The guard is empty if the result can never be another.
  struct Answer {
    Constant value;
    Guard stillHolds;
  };

  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host();

  /// For messages: "module 'math'", "function 'helper'".
  virtual std::string describe() const = 0;
  /// Equal for two Hosts that stand for one object.
  virtual const void* identity() const { return this; }
  /// Empty, or for an object that stands for its contents, bytes that differ unless two such objects compile alike.
  virtual std::string_view fingerprint() const { return {}; }
  /// True if it never changes, as the language's own modules do not, so that what is read of it need not be watched.
  virtual bool isFixed() const { return false; }

  virtual std::optional<Constant> attribute(std::string_view name) const;
  /// The attributes, or for a function the names that it sees, from which to suggest a spelling.
  virtual std::vector<std::string> names() const;
  /// Nothing if the object cannot be called this way.
  virtual std::optional<Answer> call(const std::vector<Constant>& arguments, const Keywords& keywords) const;
  /// One of Python's operators, by the name of its special method ("add", "eq", "contains", "getitem") or "is"; or one
  /// of its builtins ("bool", "len", "isinstance"). Nothing if the host leaves it to the compiler.
  virtual std::optional<Answer> apply(std::string_view operation, const std::vector<Constant>& operands) const;

  /// Of a function.
  virtual std::optional<FunctionSource> source() const;
  /// What a name that is not local means inside this function. Python's own builtins may be left to the compiler.
  virtual std::optional<Constant> lookUp(std::string_view name) const;
  /// Whether Triton would let this function read that name too. It refuses plain constants, objects and functions.
  virtual bool isPortableGlobal(std::string_view /*name*/) const { return true; }
  /// The default of a parameter, as it was when the function was defined. Without one, the compiler evaluates its text.
  virtual std::optional<Constant> defaultOf(std::string_view parameter) const;

  /// A quick test that an attribute or a name still means what it does now, or is still missing. It may be empty, and
  /// may say false needlessly: then the value is fetched and compared.
  virtual Guard watch(std::string_view name, bool isAttribute) const;

  /// Of a class of named tuples or aggregates.
  virtual std::optional<std::vector<std::string>> fields() const;
  virtual bool isNamedTupleClass() const { return false; }
};

/// One name of the language.
struct Declaration {
  std::string space;  ///< "language", "libdevice", "cuda", "target_info", or "builtins" for Python's own
  std::string name;
  std::string group;       ///< the family that it is documented with
  std::string parameters;  ///< as in a `def`, without the parentheses
  std::string documentation;
  bool isFunction = true;  ///< otherwise a class or a constant
};

/// Every public name of the language, family by family.
DESPINA_API const std::vector<Declaration>& declarations();

}  // namespace despina
