#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "despina/dtype.h"
#include "ir/op.h"

// Conversions between doubles and the narrower float types. They are inline and choose without branching, so that a
// loop over one type becomes vector code.

namespace despina::ir {

struct FloatFormat {
  int mantissaBits;
  int bias;
  int64_t largestFinite;
  bool hasInfinity;

  static constexpr FloatFormat of(DType type) {
    if (type == DType::F8E4M3) return {3, 7, 0x7E, false};
    if (type == DType::F8E5M2) return {2, 15, 0x7B, true};
    if (type == DType::F8E4M3Fnuz) return {3, 8, 0x7F, false};
    if (type == DType::F8E5M2Fnuz) return {2, 16, 0x7F, false};
    if (type == DType::F16) return {10, 15, 0x7BFF, true};
    if (type == DType::BF16) return {7, 127, 0x7F7F, true};
    if (type == DType::F32) return {23, 127, 0x7F7FFFFF, true};
    return {52, 1023, 0x7FEFFFFFFFFFFFFF, true};
  }
};

inline constexpr int kDoubleBias = FloatFormat::of(DType::F64).bias;
inline constexpr int kDoubleMantissaBits = FloatFormat::of(DType::F64).mantissaBits;

/// Exact where the result is a normal double, and far quicker than `ldexp`.
inline double powerOfTwo(int64_t exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissaBits);
}

[[gnu::always_inline]] inline uint64_t encodeNarrowFloat(DType type, double value, Rounding rounding) {
  constexpr double kBeyondAll = 0x1p200;
  const FloatFormat format = FloatFormat::of(type);
  const uint64_t isNegative = std::bit_cast<uint64_t>(value) >> 63;
  const bool nearest = rounding == Rounding::NearestEven;
  const bool outward = rounding == (isNegative != 0 ? Rounding::Down : Rounding::Up);
  const double magnitude = std::min(kBeyondAll, std::fabs(value));

  // Count units in the last place. A carry out of the mantissa lands in the exponent, as it should.
  const auto field = static_cast<int64_t>(std::bit_cast<uint64_t>(magnitude) >> kDoubleMantissaBits);
  const int64_t exponent = std::max<int64_t>(field - kDoubleBias, 1 - format.bias);
  const double units = magnitude * powerOfTwo(format.mantissaBits - exponent);
  const double whole = nearest ? std::nearbyint(units) : outward ? std::ceil(units) : std::floor(units);
  const int64_t bits = ((exponent + format.bias - 1) << format.mantissaBits) + static_cast<int32_t>(whole);
  const bool overflows = bitWidth(type) > 8 && (nearest || outward || std::isinf(value));
  const auto rounded = static_cast<uint64_t>(std::min(bits, format.largestFinite + (overflows ? 1 : 0)));
  const int signPlace = bitWidth(type) - 1;
  const uint64_t nan = (uint64_t{1} << signPlace) - (isFnuz(type) ? 0 : 1);
  const uint64_t sign = isFnuz(type) && rounded == 0 ? 0 : isNegative << signPlace;
  return std::isnan(value) ? nan : sign | rounded;
}

[[gnu::always_inline]] inline double decodeNarrowFloat(DType type, uint64_t bits) {
  using Limits = std::numeric_limits<double>;
  const FloatFormat format = FloatFormat::of(type);
  const int signPlace = bitWidth(type) - 1;
  const auto magnitude = static_cast<int32_t>(bits & ((uint64_t{1} << signPlace) - 1));
  const int32_t field = std::max(magnitude >> format.mantissaBits, 1);
  const int32_t units = magnitude - ((field - 1) << format.mantissaBits);
  const double finite = units * powerOfTwo(field - format.bias - format.mantissaBits);
  const double size = magnitude > format.largestFinite ? Limits::infinity() : finite;
  const auto value = std::bit_cast<double>(std::bit_cast<uint64_t>(size) | bits >> signPlace << 63);
  const bool isNan =
      isFnuz(type) ? bits == uint64_t{1} << signPlace : magnitude > format.largestFinite + (format.hasInfinity ? 1 : 0);
  return isNan ? Limits::quiet_NaN() : value;
}

}  // namespace despina::ir
