#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace despina::ir {

enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up };
enum class Precision : uint8_t { Ieee, Tf32, Tf32x3 };
enum class AtomicKind : uint8_t { Add, Min, Max, And, Or, Xor, Exchange };
enum class Ordering : uint8_t { AcquireRelease, Acquire, Release, Relaxed };
enum class Scope : uint8_t { Device, Program, System };
enum class CacheMode : uint8_t { Default, All, Global, Streaming, Uncached, WriteBack, WriteThrough };
enum class Eviction : uint8_t { Normal, First, Last };

using NoAttributes = std::monostate;

#define DESPINA_FIELD(Type, member, spelling) Type member{};
#define DESPINA_ATTRIBUTES(Struct, ...)             \
  struct Struct {                                   \
    __VA_ARGS__                                     \
    bool operator==(const Struct&) const = default; \
  };
#include "ir/attributes.def"

/// One of the structs of attributes.def, or none.
class Attributes {
 public:
  // These are out of line because the variant's are slow to compile.
  Attributes(NoAttributes = {});
#define DESPINA_ATTRIBUTES(Struct, ...) Attributes(Struct fields);
#include "ir/attributes.def"
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  bool operator==(const Attributes&) const;
  bool hasSameStruct(const Attributes& other) const { return fields_.index() == other.fields_.index(); }

  template <typename Struct>
  bool is() const {
    return std::holds_alternative<Struct>(fields_);
  }

  /// Asking for another struct than the one that is held is an internal error.
  template <typename Struct>
  const Struct& as() const {
    if (!is<Struct>()) refuse(Struct{});
    return *std::get_if<Struct>(&fields_);
  }
  template <typename Struct>
  Struct& as() {
    if (!is<Struct>()) refuse(Struct{});
    return *std::get_if<Struct>(&fields_);
  }

 private:
  [[noreturn]] void refuse(const Attributes& wanted) const;

  std::variant<NoAttributes
#define DESPINA_ATTRIBUTES(Struct, ...) , Struct
#include "ir/attributes.def"
               >
      fields_;
};

}  // namespace despina::ir
