#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>

#include "analysis/integers.h"

namespace despina::passes::fusion {

using analysis::Polynomial;

/// Thrown by any stage of fusion that meets something which it cannot fuse.
struct Declined {
  std::string reason;
};

inline constexpr int kMostDirections = 2;
inline constexpr int kMostMembers = 8;

/// A way from a program to its neighbour: its id along `gridAxis` grows by 1, or else by `stride`, a value that the
/// kernel divides ids by.
struct Direction {
  int gridAxis = 0;
  ir::ValueId stride = ir::kNoValue;
};

/// How much an integer or a pointer grows from a program to its neighbour, in each direction. It wraps as the value
/// does.
using Steps = std::array<Polynomial, kMostDirections>;

Steps operator+(const Steps& left, const Steps& right);
Steps operator*(const Steps& steps, const Polynomial& factor);
inline bool isZero(const Steps& steps) { return steps == Steps{}; }
/// The most that the steps add up to within a group, if they are constants of a sensible size.
std::optional<int64_t> reachOf(const Steps& steps);

/// The kernel as it was written, with what every stage asks about it.
struct Source {
  explicit Source(const ir::Function& fn);

  /// Whether it gives the same results wherever it is run again: it is pure, reads memory that the kernel does not
  /// write, or is control flow that holds only such operations on scalars.
  bool isRepeatable(ir::OpId id) const;
  /// Its operands, and what its regions take from outside.
  ir::Values inputsOf(ir::OpId id) const;
  /// The innermost loop around the operation, or kNoOp.
  ir::OpId loopAround(ir::OpId id) const;

  const ir::Function& fn;
  const analysis::Structure structure;
  mutable analysis::Integers integers;
  /// Stores and atomics, in program order.
  std::vector<ir::OpId> writes;
};

/// How each value differs among the members of a group of neighbouring programs.
///
/// Sums and multiples of ids have steps that can be proved. Past a division, a search or a load, steps are *guessed*,
/// and the fused kernel tests each guess before it counts a neighbour in. In a grouped matmul, with `id + 1` next door:
///
///     first = id // per_band * 8      guess: the same band            step 0
///     m = first + id % height         guess: no wrapping round        step 1
///     n = id % per_band // height     guess: the same column          step 0
///
/// With `id + height` next door, `m` has step 0 and `n` step 1.
class Variation {
 public:
  Variation(const Source& source, std::vector<Direction> directions);

  const Source& source;
  const std::vector<Direction> directions;

  bool varies(ir::ValueId value) const { return variesIn_[value] != 0; }
  bool varies(ir::ValueId value, int direction) const { return (variesIn_[value] >> direction & 1) != 0; }
  /// For a scalar; nothing if it varies in some other way.
  std::optional<Steps> stepsOf(ir::ValueId scalar) const { return varies(scalar) ? steps_[scalar] : Steps{}; }

  /// The operations whose results' steps are guesses. All lie outside every loop.
  const std::set<ir::OpId>& guesses() const { return guesses_; }
  bool isAssumedUniform(ir::OpId id) const { return assumedUniform_.contains(id); }
  /// Whether some guess along this direction is about what memory holds.
  bool guessesAtData(int direction) const { return (guessesAtData_ >> direction & 1) != 0; }
  /// The steps of the quotient in a `div` or `rem` that is guessed not to carry; else nothing.
  std::optional<Steps> quotientStepsOf(const ir::Op& division) const;

 private:
  /// A bit for each direction.
  using DirectionSet = uint8_t;

  void visit(ir::BlockId block);
  void visitControl(ir::OpId id);
  void visitScalar(ir::OpId id, DirectionSet inputs);
  std::optional<Steps> proveSteps(const ir::Op& op) const;
  std::optional<Steps> guessSteps(ir::OpId id);
  std::optional<Steps> stepsOnceWidened(const ir::Op& op) const;
  void assumeUniform(ir::ValueId scalar);
  void record(ir::ValueId value, DirectionSet directions);
  DirectionSet directionsOf(const ir::Values& values) const;

  const ir::Function& fn_;
  IdMap<ir::ValueId, DirectionSet> variesIn_;
  IdMap<ir::ValueId, std::optional<Steps>> steps_;
  std::set<ir::OpId> guesses_;
  /// Conditions and divisors, which are only found to need a guess where they are used.
  std::set<ir::OpId> assumedUniform_;
  DirectionSet guessesAtData_ = 0;
  bool hasChanged_ = false;
};

}  // namespace despina::passes::fusion
