#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "ir/function.h"

namespace despina::ir {

struct MathFunction;

/// One of libdevice's functions at given types. Those on floats are computed in double precision, mostly by libm.
/// A name may end in a rounding: "add_rz", "float2int_rd".
class MathCall {
 public:
  static constexpr size_t kMaxOperands = 4;

  /// Nothing if no function has that name and number of operands.
  static std::optional<MathCall> of(std::string_view name, DType result, std::span<const DType> operands);
  static std::optional<MathCall> of(const Function& fn, const Op& op);

  uint64_t operator()(std::span<const uint64_t> operands) const;
  /// Whether it is `ldexp` of fp32 values, which `exp` ends in, and which is worth a loop of its own.
  bool scalesFloats() const;

 private:
  const MathFunction* function_ = nullptr;
  Rounding rounding_ = Rounding::NearestEven;
  DType result_{};
  std::array<DType, kMaxOperands> operands_{};
};

}  // namespace despina::ir
