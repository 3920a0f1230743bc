#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace despina::ir {

enum class OpId : uint32_t {};
enum class ValueId : uint32_t {};
enum class BlockId : uint32_t {};
enum class LocationId : uint32_t {};

inline constexpr OpId kNoOp{UINT32_MAX};
inline constexpr ValueId kNoValue{UINT32_MAX};
inline constexpr LocationId kNowhere{UINT32_MAX};

using Values = std::vector<ValueId>;

enum class OpKind : uint8_t {
#define DESPINA_OP(Name, ...) Name,
#include "ir/ops.def"
};

enum class Family : uint8_t {
  Source,
  Arithmetic,
  Comparison,
  Elementwise,
  Shape,
  Tile,
  Memory,
  Control,
  Statement,
  Schedule
};

/// What an operation itself does besides giving results; its regions may do more.
enum class Effect : uint8_t { None, Reads, Writes, Observable };

inline constexpr int kAny = -1;

/// An operation's entry in ops.def.
struct OpInfo {
  std::string_view spelling;
  Family family;
  int operandCount;
  Effect effect;
  std::string_view attributes;  ///< their spellings, separated by spaces
};

const OpInfo& info(OpKind kind);

/// True if each result element depends only on the operands' elements at the same index.
bool isElementwise(OpKind kind);

enum class Rounding : uint8_t { NearestEven, TowardZero, Down, Up };
enum class Precision : uint8_t { Ieee, Tf32, Tf32x3 };
enum class AtomicKind : uint8_t { Add, Min, Max, And, Or, Xor, Exchange };
enum class Ordering : uint8_t { AcquireRelease, Acquire, Release, Relaxed };
enum class Scope : uint8_t { Device, Program, System };
enum class CacheMode : uint8_t { Default, All, Global, Streaming, Uncached, WriteBack, WriteThrough };
enum class Eviction : uint8_t { Normal, First, Last };

struct Attributes {
#define DESPINA_ATTRIBUTE(Type, member, spelling) Type member{};
#include "ir/attributes.def"

  bool operator==(const Attributes&) const = default;
};

struct Op {
  OpKind kind{};
  Values operands;
  Values results;
  std::vector<BlockId> regions;
  Attributes attributes;
  LocationId location = kNowhere;

  ValueId result() const { return results.front(); }

  // Operands by name. ops.def says which an operation has.

  /// Of a cast, a shape operation or a reduction; and the indices of a `gather`.
  ValueId source() const { return operands[0]; }
  ValueId indices() const { return operands[1]; }
  /// Of a binary operation or a `dot`.
  ValueId lhs() const { return operands[0]; }
  ValueId rhs() const { return operands[1]; }
  ValueId accumulator() const { return operands[2]; }
  bool isScaledDot() const { return kind == OpKind::Dot && operands.size() > 3; }
  ValueId lhsScales() const { return operands[3]; }
  ValueId rhsScales() const { return operands[4]; }
  /// Of a `select`, an `if` or an `assert`.
  ValueId condition() const { return operands[0]; }
  ValueId ifTrue() const { return operands[1]; }
  ValueId ifFalse() const { return operands[2]; }
  /// Of a memory operation; `Access` has its box too.
  ValueId pointer() const { return operands[0]; }
  ValueId mask() const { return operands[1]; }
  ValueId value() const { return operands[2]; }
  ValueId expected() const { return operands[3]; }
  /// Of a `for` loop, or a `release` that depends on one.
  ValueId tripCount() const { return operands[0]; }
  /// The condition of an `if`, or the trip count of a `for` loop.
  ValueId steering() const { return operands[0]; }
};

}  // namespace despina::ir
