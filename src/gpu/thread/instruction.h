#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gpu/thread/operand.h"
#include "ir/op.h"

// One thread's instructions, for any vendor. Registers are untyped bits, and may be written more than once; the
// operation says how it takes them. Any instruction may be guarded by a predicate. Each vendor has a printer for them.

namespace despina::gpu {

enum class Alu : uint8_t {
  // Integers wrap, and dividing one by zero gives any value.
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  Neg,
  Abs,
  MulHigh,
  /// The whole product of two 32-bit integers; and that plus a 64-bit one.
  MulWide,
  MadWide,
  And,
  Or,
  Xor,
  Not,
  /// The count has 32 bits, and is clamped to the width.
  Shl,
  Shr,
  /// (low, high, count): the word that is left at that end when the two are shifted as one, by the count modulo 32.
  FunnelLeft,
  FunnelRight,
  /// (word, position, length), extended by the type's sign; and (field, word, position, length).
  ExtractBits,
  InsertBits,
  /// (low, high, selector): each digit of the hexadecimal immediate picks one of the eight bytes.
  PermuteBytes,
  PopCount,
  LeadingZeros,
  Fma,
  Sqrt,
  /// To a whole number.
  Round,
  /// (sign, magnitude)
  CopySign,
  // Only approximate, and only for fp32.
  Exp2,
  Log2,
  Rsqrt,
  Rcp,
  Sin,
  Cos,
  Tanh,
};

// Case labels for the operations that take only integers, and only floats.
// clang-format off
#define DESPINA_INTEGER_ALUS Alu::MulHigh ... Alu::LeadingZeros
#define DESPINA_FLOAT_ALUS Alu::Fma ... Alu::Tanh
// clang-format on

enum class Relation : uint8_t {
  /// Of the registers' bits, whatever they hold.
  Identical,
  // These are false if a float is NaN,
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  Ordered,
  // and these true.
  UnorderedOrNotEqual,
  Unordered,
};

enum class Space : uint8_t { Global, Shared };

/// What the caches and the assembler are told about an access to global memory.
struct AccessHints {
  bool isVolatile = false;
  /// Nothing writes the memory while the kernel runs, so the load may move above stores and barriers.
  bool isReadOnly = false;
  ir::CacheMode cache = ir::CacheMode::Default;
  ir::Eviction eviction = ir::Eviction::Normal;

  bool operator==(const AccessHints&) const = default;
};

// clang-format off
namespace inst {

// ---- Registers

struct Move { bool operator==(const Move&) const = default; };
/// (if true, if false, condition)
struct Select { bool operator==(const Select&) const = default; };
/// Makes one register of two halves, the low one first; and the reverse.
struct Join { bool operator==(const Join&) const = default; };
struct Split { bool operator==(const Split&) const = default; };
// clang-format on

/// Truncates or extends an integer to the result's kind.
struct Resize {
  bool isSigned = false;

  bool operator==(const Resize&) const = default;
};

// ---- Computing

struct Arithmetic {
  Alu alu{};
  DType type{};
  /// Except for `Round`, only a target with `hasDirectedRounding` takes any other.
  ir::Rounding rounding = ir::Rounding::NearestEven;
  /// Whether a product and a sum may become one fused multiply-add.
  bool mayContract = false;
  bool isApproximate = false;
  /// Whether a minimum or a maximum with NaN is NaN, and not the other operand.
  bool keepsNan = false;
  /// Whether each register holds two 16-bit floats.
  bool isPair = false;

  bool operator==(const Arithmetic&) const = default;
};

struct Compare {
  Relation relation{};
  DType type{};

  bool operator==(const Compare&) const = default;
};

/// From or to a float. An integer result is truncated and saturates; from NaN it is 0 only for fp32 to 32 bits.
struct Convert {
  DType to{};
  DType from{};
  ir::Rounding rounding = ir::Rounding::NearestEven;

  bool operator==(const Convert&) const = default;
};

/// Gives something that never changes.
struct Read {
  enum class Source : uint8_t { Parameter, Thread, Block, BlockCount, ClusterRank, ClusterSize, SharedBase, Symbol };

  Source source{};
  /// The parameter's number, or the grid's axis.
  int index = 0;
  std::string symbol;

  bool operator==(const Read&) const = default;
};

/// (word, lane): gives that lane's word, or that of the lane whose number is this one's XOR an immediate.
struct Shuffle {
  bool isButterfly = false;

  bool operator==(const Shuffle&) const = default;
};

// ---- Memory. The first input is the address. Fewer than four bytes are the low ones of a word, the rest zero.

/// A second input is a cache policy.
struct Load {
  Space space{};
  int bytes = 0;
  int64_t offset = 0;
  AccessHints hints;
  /// For a target with no predication: where the guard is false, it gives these bytes, repeated as need be.
  std::optional<uint64_t> fill;

  bool operator==(const Load&) const = default;
};

struct Store {
  Space space{};
  int bytes = 0;
  int64_t offset = 0;
  AccessHints hints;

  bool operator==(const Store&) const = default;
};

/// The warp moves one matrix of 8 by 8 16-bit elements for each word, from or to shared memory.
struct MoveMatrices {
  bool isStore = false;
  bool transposes = false;
  int64_t offset = 0;

  bool operator==(const MoveMatrices&) const = default;
};

/// Into the L2 cache.
struct Prefetch {
  int64_t offset = 0;

  bool operator==(const Prefetch&) const = default;
};

struct CachePolicy {
  ir::Eviction eviction{};

  bool operator==(const CachePolicy&) const = default;
};

/// On `count` neighbours. It gives what was there, unless it has no results.
struct Atomic {
  ir::AtomicKind kind{};
  DType type{};
  int count = 1;
  ir::Ordering ordering{};
  ir::Scope scope{};
  int64_t offset = 0;
  Space space = Space::Global;

  bool operator==(const Atomic&) const = default;
};

/// (address, expected, desired)
struct CompareSwap {
  ir::Ordering ordering{};
  ir::Scope scope{};
  int64_t offset = 0;

  bool operator==(const CompareSwap&) const = default;
};

/// It acquires and releases.
struct Fence {
  ir::Scope scope{};

  bool operator==(const Fence&) const = default;
};

// ---- Control

/// So many threads wait for each other, and see each other's accesses. Each role has a barrier of its own.
struct Barrier {
  int number = 0;
  int threads = 0;

  bool operator==(const Barrier&) const = default;
};

struct WarpBarrier {
  bool operator==(const WarpBarrier&) const = default;
};

struct Label {
  int number = 0;

  bool operator==(const Label&) const = default;
};

struct Jump {
  int label = 0;
  /// Promises that the whole warp goes the same way.
  bool isUniform = true;
  bool isLikely = false;

  bool operator==(const Jump&) const = default;
};

/// Stands first in a loop that is not to be unrolled.
struct KeepRolled {
  bool operator==(const KeepRolled&) const = default;
};

/// Stops the whole launch, with an error.
struct Trap {
  bool operator==(const Trap&) const = default;
};

// ---- One vendor's own, which only its folder makes

/// A pure function of the inputs.
struct Intrinsic {
  struct Vector {
    DType type{};
    int count = 1;

    bool operator==(const Vector&) const = default;
  };

  std::string name;
  /// For a printer that needs types: that of the results, then those that the inputs fill, one after another.
  std::vector<Vector> signature;

  bool operator==(const Intrinsic&) const = default;
};

/// Assembly text with a hole for each input. Any results are among the inputs too.
struct Native {
  std::string text;
  /// Positions in the text, in ascending order.
  std::vector<uint32_t> holes;
  /// Whether it is whole lines, and no single instruction.
  bool isVerbatim = false;

  bool operator==(const Native&) const = default;
};

}  // namespace inst

using Operation =
    std::variant<inst::Move, inst::Select, inst::Join, inst::Split, inst::Resize, inst::Arithmetic, inst::Compare,
                 inst::Convert, inst::Read, inst::Shuffle, inst::Load, inst::Store, inst::MoveMatrices, inst::Prefetch,
                 inst::CachePolicy, inst::Atomic, inst::CompareSwap, inst::Fence, inst::Barrier, inst::WarpBarrier,
                 inst::Label, inst::Jump, inst::KeepRolled, inst::Trap, inst::Intrinsic, inst::Native>;

struct Instruction {
  Operation operation;
  Operands results;
  Operands inputs;
  /// Where it is false, the instruction does nothing, and its results keep their values.
  Operand guard = truth(true);
  ir::LocationId location = ir::kNowhere;

  /// Whether it must run though nothing uses its results.
  bool hasEffect() const;
};

/// Leaves out what has no effect, and is of no use to anything that has. All register numbers are below the count.
std::vector<Instruction> withoutDeadCode(std::vector<Instruction> instructions, size_t registerCount);

}  // namespace despina::gpu
