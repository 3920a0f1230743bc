#include "formats.h"

#include <algorithm>
#include <cfenv>

namespace amdsim {
namespace {

constexpr u32 kFloat8NaN = 0x80;

bool isSaturating = false;  // launches run one at a time

int minExponent(Float8 format) { return format == Float8::E4M3 ? -7 : -15; }
double powerOfTwo(int exponent) { return std::bit_cast<double>(static_cast<u64>(exponent + 1023) << 52); }

}  // namespace

RoundingScope::RoundingScope(u32 direction, bool saturates) : direction_(direction) {
  static constexpr int kDirections[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  if (direction != 0) std::fesetround(kDirections[direction]);
  isSaturating = saturates;
}

RoundingScope::~RoundingScope() {
  if (direction_ != 0) std::fesetround(FE_TONEAREST);
  isSaturating = false;
}

u32 encodeHalf(double value) {
  const u32 sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7e00;
  if (isSaturating && std::isfinite(value) && std::fabs(value) > 65504) return sign | 0x7bff;
  // Scaled so that a float overflows too, since the rounding mode decides whether that gives infinity.
  if (std::fabs(value) >= 0x1p16) return sign | (std::isinf(static_cast<float>(value * 0x1p113)) ? 0x7c00 : 0x7bff);
  const int exponent = std::max(static_cast<int>(std::bit_cast<u64>(value) >> 52 & 0x7ff) - 1023, -14);
  // A double this large has its last bit where the half has its own.
  const double shifter = std::copysign(powerOfTwo(exponent + 42), value);
  const auto steps = static_cast<u32>(std::bit_cast<u64>(value + shifter));
  return sign | (((exponent + 14) << 10) + steps);
}

float decodeFloat8(u32 bits, Float8 format) {
  if ((bits & 0xff) == kFloat8NaN) return NAN;
  const int fractionBits = static_cast<int>(format);
  const int field = (bits & 0x7f) >> fractionBits;
  const int significand = (bits & ((1 << fractionBits) - 1)) + (field == 0 ? 0 : 1 << fractionBits);
  const double magnitude = significand * powerOfTwo(std::max(field, 1) - 1 + minExponent(format) - fractionBits);
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

u32 encodeFloat8(float value, Float8 format) {
  if (!std::isfinite(value)) return kFloat8NaN;
  const int fractionBits = static_cast<int>(format);
  const int exponent = std::max(std::ilogb(value), minExponent(format));
  const auto steps = static_cast<u32>(std::nearbyint(std::fabs(value) * powerOfTwo(fractionBits - exponent)));
  const u32 magnitude = ((exponent - minExponent(format)) << fractionBits) + steps;
  if (magnitude > 0x7f && !isSaturating) return kFloat8NaN;
  return std::min(magnitude, 0x7fU) | (value < 0 && magnitude != 0 ? 0x80 : 0);
}

}  // namespace amdsim
