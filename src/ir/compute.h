#pragma once

#include <optional>
#include <span>

#include "ir/function.h"
#include "ir/math_call.h"
#include "support/wide_vectors.h"

// What the element-wise operations mean, on bit patterns. The evaluator and constant folding both come here.

namespace despina::ir {

/// An element-wise operation with its types looked up, ready to apply to many elements. An `approximate` operation is
/// computed exactly, and an integer divided by zero gives zero.
class Computation {
 public:
  /// Nothing unless the operation is element-wise and, if it is `math`, a known function.
  static std::optional<Computation> of(const Function& fn, const Op& op);
  /// A two-operand `Arithmetic` operation, with default attributes.
  Computation(OpKind kind, DType type) : kind_(kind), result_(type), first_(type), last_(type) {}

  uint64_t operator()(std::span<const uint64_t> operands) const;
  /// The same for each element of `results`, from those at the same place in each of `operands`.
  void applyToAll(std::span<const uint64_t* const> operands, std::span<uint64_t> results) const;

 private:
  template <OpKind Kind, DType Result, DType First = Result, DType Last = First>
  DESPINA_WIDE_VECTORS bool applyAs(std::span<const uint64_t* const> operands, std::span<uint64_t> results) const;
  uint64_t onElements(std::span<const uint64_t> operands) const;
  uint64_t onIntegers(uint64_t a, uint64_t b) const;
  uint64_t onFloats(std::span<const uint64_t> operands) const;
  bool compare(uint64_t a, uint64_t b) const;

  OpKind kind_;
  DType result_;
  DType first_;  ///< of the operands
  DType last_;
  Rounding rounding_ = Rounding::NearestEven;
  bool propagatesNan_ = false;
  int scale_ = 0;
  std::optional<MathCall> math_;
};

/// One element of the operation's result, or nothing where `Computation::of` gives nothing.
std::optional<uint64_t> computeElement(const Function& fn, const Op& op, std::span<const uint64_t> operandBits);

/// What `cast` does.
uint64_t convert(uint64_t bits, DType from, DType to, Rounding rounding = Rounding::NearestEven);

}  // namespace despina::ir
