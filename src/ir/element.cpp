#include "ir/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/check.h"

namespace despina::ir {
namespace {

struct FloatFormat {
  int mantissaBits;
  int bias;
  uint64_t largestFinite;
  bool hasInfinity;
};

FloatFormat formatOf(DType type) {
  switch (type) {
    case DType::F8E4M3: return {3, 7, 0x7E, false};
    case DType::F8E5M2: return {2, 15, 0x7B, true};
    case DType::F16: return {10, 15, 0x7BFF, true};
    case DType::BF16: return {7, 127, 0x7F7F, true};
    case DType::F32: return {23, 127, 0x7F7FFFFF, true};
    default: internalError("not a narrow float type");
  }
}

constexpr int kDoubleBias = 1023;
constexpr int kDoubleMantissaBits = 52;

/// These two are exact for normal doubles, and far quicker than ilogb and ldexp.
int exponentOf(double value) {
  return static_cast<int>(std::bit_cast<uint64_t>(std::fabs(value)) >> kDoubleMantissaBits) - kDoubleBias;
}

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissaBits);
}

}  // namespace

uint64_t encodeNarrowFloat(DType type, double value, Rounding rounding) {
  const FloatFormat format = formatOf(type);
  const uint64_t signBit = uint64_t{1} << (bitWidth(type) - 1);
  if (std::isnan(value)) return signBit - 1;
  const bool negative = std::signbit(value);
  const uint64_t sign = negative ? signBit : 0;
  const uint64_t beyond = bitWidth(type) == 8 ? format.largestFinite : format.largestFinite + 1;
  if (std::isinf(value)) return sign | beyond;
  if (value == 0) return sign;

  // Count units in the last place. A carry out of the mantissa lands in the exponent, as it should.
  const int exponent = std::max(exponentOf(value), 1 - format.bias);
  const double units = std::fabs(value) * powerOfTwo(format.mantissaBits - exponent);
  const bool nearest = rounding == Rounding::NearestEven;
  const bool outward = rounding == (negative ? Rounding::Down : Rounding::Up);
  const double whole = nearest ? std::nearbyint(units) : outward ? std::ceil(units) : std::floor(units);
  const uint64_t bits =
      (static_cast<uint64_t>(exponent + format.bias - 1) << format.mantissaBits) + static_cast<uint64_t>(whole);
  return sign | std::min(bits, nearest || outward ? beyond : format.largestFinite);
}

double decodeNarrowFloat(DType type, uint64_t bits) {
  const FloatFormat format = formatOf(type);
  const uint64_t signBit = uint64_t{1} << (bitWidth(type) - 1);
  const uint64_t magnitude = bits & (signBit - 1);
  const double sign = (bits & signBit) != 0 ? -1 : 1;
  if (magnitude > format.largestFinite) {
    const bool infinite = format.hasInfinity && magnitude == format.largestFinite + 1;
    return infinite ? sign * std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  }
  const int field = std::max(static_cast<int>(magnitude >> format.mantissaBits), 1);
  const uint64_t units = magnitude - (static_cast<uint64_t>(field - 1) << format.mantissaBits);
  return sign * static_cast<double>(units) * powerOfTwo(field - format.bias - format.mantissaBits);
}

}  // namespace despina::ir
