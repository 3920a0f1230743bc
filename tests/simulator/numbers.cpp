#include "numbers.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <utility>
#include <vector>

namespace sim {
namespace {

struct Format {
  int exponentBits;
  int fractionBits;
  uint64_t largest;  ///< the bits of the largest finite value
  bool hasInfinity = true;

  int minExponent() const { return 2 - (1 << (exponentBits - 1)); }
  uint64_t sign() const { return uint64_t{1} << (exponentBits + fractionBits); }
};

Format formatOf(Kind kind) {
  switch (kind) {
    case Kind::E4M3: return {4, 3, 0x7e, false};
    case Kind::E5M2: return {5, 2, 0x7b};
    case Kind::F16: return {5, 10, 0x7bff};
    case Kind::BF16: return {8, 7, 0x7f7f};
    case Kind::TF32: return {8, 10, 0x3fbff};
    default: return {8, 23, 0x7f7fffff};
  }
}

constexpr int kTf32SpareBits = 13;

std::vector<float> tabulate(Kind kind) {
  const Format format = formatOf(kind);
  const uint64_t one = uint64_t{1} << format.fractionBits;
  std::vector<float> table(2 * format.sign());
  for (uint64_t bits = 0; bits < format.sign(); ++bits) {
    const int field = static_cast<int>(bits / one);
    const auto significand = static_cast<float>((bits % one) + (field == 0 ? 0 : one));
    float value = std::ldexp(significand, std::max(field, 1) - 1 + format.minExponent() - format.fractionBits);
    if (bits > format.largest) value = format.hasInfinity && bits == format.largest + 1 ? INFINITY : NAN;
    table[bits] = value;
    table[bits + format.sign()] = -value;
  }
  return table;
}

bool roundsOutward(double steps, bool negative, Rounding rounding) {
  const double whole = std::floor(steps);
  const double rest = steps - whole;
  switch (rounding) {
    case Rounding::Nearest: return rest > 0.5 || (rest == 0.5 && static_cast<uint64_t>(whole) % 2 == 1);
    case Rounding::NearestAway: return rest >= 0.5;
    case Rounding::Zero: return false;
    case Rounding::Down: return negative && rest > 0;
    case Rounding::Up: break;
  }
  return !negative && rest > 0;
}

uint64_t encodeIn(const Format& format, double value, Rounding rounding, bool saturate) {
  if (std::isnan(value)) return format.sign() - 1;
  const bool negative = std::signbit(value);
  const uint64_t sign = negative ? format.sign() : 0;
  if (value == 0) return sign;
  if (std::isinf(value)) return sign | (format.largest + (saturate ? 0 : 1));

  const int exponent = std::max(std::ilogb(value), format.minExponent());
  const double steps = std::ldexp(std::fabs(value), format.fractionBits - exponent);
  const uint64_t bits = (static_cast<uint64_t>(exponent - format.minExponent()) << format.fractionBits) +
                        static_cast<uint64_t>(steps) + (roundsOutward(steps, negative, rounding) ? 1 : 0);
  if (bits <= format.largest) return sign | bits;
  const bool overflows = !saturate && roundsOutward(0.75, negative, rounding);
  return sign | (format.largest + (overflows ? 1 : 0));
}

}  // namespace

std::optional<Type> parseType(std::string_view name) {
  using enum Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b32", {Bits, 32}},       {"b64", {Bits, 64}},      {"b16", {Bits, 16}},     {"b8", {Bits, 8}},
      {"u32", {Unsigned, 32}},   {"u64", {Unsigned, 64}},  {"u16", {Unsigned, 16}}, {"u8", {Unsigned, 8}},
      {"s32", {Signed, 32}},     {"s64", {Signed, 64}},    {"s16", {Signed, 16}},   {"s8", {Signed, 8}},
      {"f32", {F32, 32}},        {"f64", {F64, 64}},       {"f16", {F16, 16}},      {"bf16", {BF16, 16}},
      {"bf16x2", {BF16, 16, 2}}, {"f16x2", {F16, 16, 2}},  {"tf32", {TF32, 32}},    {"pred", {Predicate, 1}},
      {"e4m3x2", {E4M3, 8, 2}},  {"e5m2x2", {E5M2, 8, 2}}, {"e4m3", {E4M3, 8}},     {"e5m2", {E5M2, 8}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

double decodeNarrowFloat(uint64_t bits, Kind kind) {
  static const std::vector<float> kHalves = tabulate(Kind::F16);
  static const std::vector<float> kE4M3 = tabulate(Kind::E4M3);
  switch (kind) {
    case Kind::E4M3: return kE4M3[bits & 0xff];
    case Kind::E5M2: return kHalves[(bits & 0xff) << 8];
    case Kind::F16: return kHalves[bits & 0xffff];
    case Kind::BF16: return decodeFloat(bits << 16, Kind::F32);
    default: return decodeFloat(bits >> kTf32SpareBits << kTf32SpareBits, Kind::F32);
  }
}

uint64_t encodeFloat(double value, Kind kind, Rounding rounding, bool saturate) {
  if (kind == Kind::F64) return std::bit_cast<uint64_t>(value);
  if (kind == Kind::F32 && rounding == Rounding::Nearest && !saturate && !std::isnan(value)) {
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  const uint64_t bits = encodeIn(formatOf(kind), value, rounding, saturate);
  return kind == Kind::TF32 ? bits << kTf32SpareBits : bits;
}

double flushed(double value, Kind kind) {
  const double smallest = kind == Kind::F64 ? 0x1p-1022 : kind == Kind::F16 ? 0x1p-14 : 0x1p-126;
  return std::fabs(value) < smallest ? std::copysign(0.0, value) : value;
}

RoundingScope::RoundingScope(Rounding rounding) : changed_(rounding != Rounding::Nearest) {
  if (rounding == Rounding::Zero) fesetround(FE_TOWARDZERO);
  if (rounding == Rounding::Down) fesetround(FE_DOWNWARD);
  if (rounding == Rounding::Up) fesetround(FE_UPWARD);
}

RoundingScope::~RoundingScope() {
  if (changed_) fesetround(FE_TONEAREST);
}

}  // namespace sim
