#pragma once

#include <bit>
#include <cstdint>

#include "ir/narrow_float.h"

// One element of any type is held as its bit pattern, zero-extended to 64 bits.

namespace despina::ir {

constexpr bool isFloat8(DType type) { return isFloat(type) && bitWidth(type) == 8; }

/// Wraps `value` to the integer type.
constexpr uint64_t encodeInteger(DType type, int64_t value) {
  return static_cast<uint64_t>(value) & (~uint64_t{0} >> (64 - bitWidth(type)));
}

/// Extends by the type's signedness.
constexpr int64_t decodeInteger(DType type, uint64_t bits) {
  const int spare = isSigned(type) ? 64 - bitWidth(type) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

/// Rounds `value` to the float type. fp8 saturates at its largest finite value.
[[gnu::always_inline]] inline uint64_t encodeFloat(DType type, double value,
                                                   Rounding rounding = Rounding::NearestEven) {
  if (type == DType::F32 && rounding == Rounding::NearestEven) {
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  return type == DType::F64 ? std::bit_cast<uint64_t>(value) : encodeNarrowFloat(type, value, rounding);
}

/// Exact, since every float type fits in a double.
[[gnu::always_inline]] inline double decodeFloat(DType type, uint64_t bits) {
  if (type == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return type == DType::F64 ? std::bit_cast<double>(bits) : decodeNarrowFloat(type, bits);
}

}  // namespace despina::ir
