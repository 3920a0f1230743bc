#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.h"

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
};

const OpInfo& info(OpKind kind);

/// True if each result element depends only on the operands' elements at the same index.
bool isElementwise(OpKind kind);

/// The struct that ops.def names for the operation, with every field at its default.
Attributes defaultAttributes(OpKind kind);
/// Those, if none are given. It is an internal error to give another struct.
Attributes attributesFor(OpKind kind, Attributes given);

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

  // Attributes by name. Asking an operation for those that it does not have is an internal error.

  uint64_t bits() const { return attributes.as<ConstantAttributes>().bits; }
  int scale() const { return attributes.as<OffsetAttributes>().scale; }
  const std::vector<int>& axes() const { return attributes.as<ViewAttributes>().axes; }
  /// Of a `gather`, a `reduce` or a `scan`.
  int axis() const { return attributes.as<AxisAttributes>().axis; }
  bool isReversed() const { return attributes.as<AxisAttributes>().reverse; }
  Precision precision() const { return attributes.as<DotAttributes>().precision; }
  const std::string& message() const { return attributes.as<AssertAttributes>().text; }
  const GridAttributes& grid() const { return attributes.as<GridAttributes>(); }
  const ArithmeticAttributes& arithmetic() const { return attributes.as<ArithmeticAttributes>(); }
  const CastAttributes& cast() const { return attributes.as<CastAttributes>(); }
  const MathAttributes& math() const { return attributes.as<MathAttributes>(); }
  const HintAttributes& hint() const { return attributes.as<HintAttributes>(); }
  const AssemblyAttributes& assembly() const { return attributes.as<AssemblyAttributes>(); }
  const MemoryAttributes& memory() const { return attributes.as<MemoryAttributes>(); }
  const AtomicAttributes& atomic() const { return attributes.as<AtomicAttributes>(); }
  const BranchAttributes& branch() const { return attributes.as<BranchAttributes>(); }
  const LoopAttributes& loop() const { return attributes.as<LoopAttributes>(); }
  const PrintAttributes& print() const { return attributes.as<PrintAttributes>(); }

  // These may be asked of any operation.

  bool isVolatile() const {
    return (kind == OpKind::Load && memory().isVolatile) || (kind == OpKind::InlineAsm && assembly().isVolatile);
  }
  bool isAtomic() const { return kind == OpKind::Atomic || kind == OpKind::CompareSwap; }
  /// Whether programs can order their work by it.
  bool synchronizes() const { return isAtomic() || isVolatile(); }
  bool isLoopOverPrograms() const { return kind == OpKind::For && loop().overPrograms; }
  bool isInStep() const {
    return (kind == OpKind::For && loop().isInStep) || (kind == OpKind::If && branch().isInStep);
  }
};

}  // namespace despina::ir
