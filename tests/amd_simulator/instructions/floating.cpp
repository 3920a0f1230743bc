// The vector ALU's operations on floats.

#include <numbers>

#include "instructions/operation.h"

namespace amdsim {
namespace {

template <typename T>
bool isSignalling(T value) {
  return std::isnan(value) && (toBits<T>(value) >> (std::numeric_limits<T>::digits - 2) & 1) == 0;
}

/// A NaN loses, though in IEEE mode a signalling one wins; and -0 is below +0.
template <bool kIsMaximum, typename T>
T extremum(T a, T b) {
  if (std::isunordered(a, b))
    return isInIeeeMode && (isSignalling(a) || isSignalling(b)) ? a + b : std::isnan(a) ? b : a;
  if (a == b) return std::signbit(a) == kIsMaximum ? b : a;
  return (a > b) == kIsMaximum ? a : b;
}

template <typename T>
T median(T a, T b, T c) {
  const T least = extremum<false>(a, b);
  if (std::isunordered(a, b) || std::isnan(c)) return extremum<false>(least, c);
  return extremum<true>(least, extremum<false>(extremum<true>(a, b), c));
}

/// The bit of `v_cmp_class`'s mask for a float with this many bits of fraction.
template <typename Bits>
int classOf(Bits bits, int fractionBits) {
  const Bits magnitude = static_cast<Bits>(bits << 1) >> 1, leastNormal = Bits{1} << fractionBits;
  const Bits infinity = (std::numeric_limits<Bits>::max() >> 1) & ~(leastNormal - 1);
  if (magnitude > infinity) return bits >> (fractionBits - 1) & 1;
  const int rank = magnitude == 0 ? 0 : magnitude < leastNormal ? 1 : magnitude < infinity ? 2 : 3;
  return magnitude == bits ? 6 + rank : 5 - rank;
}

/// The special units flush the denormals of f32, whatever the mode. They are more accurate here than in hardware.
template <typename T, typename Function>
auto approximately(Function) {
  return [](auto a) -> double {
    const auto flushed = [](double x) { return std::fabs(x) < 0x1p-126 ? std::copysign(0.0, x) : x; };
    return std::is_same_v<T, f32> ? flushed(static_cast<f32>(Function()(flushed(a)))) : Function()(a);
  };
}

template <typename T>
int exponentField(T value) {
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  return bitField(toBits<T>(value), kFraction, (8 * sizeof(T)) - 1 - kFraction);
}

// Division is Newton's method between these three. The first scales the operands out of the reach of denormals, and
// flags a quotient that is scaled as a result. The second undoes that, and the third handles special values.

template <typename T>
constexpr int kDivisionScale = sizeof(T) == 4 ? 64 : 128;

template <typename T>
Flagged<T> scaleForDivision(T value, T divisor, T dividend) {
  constexpr T kLeast = std::numeric_limits<T>::min();
  const T up = std::ldexp(value, kDivisionScale<T>), down = std::ldexp(value, -kDivisionScale<T>);
  const bool isQuotientTiny = std::fabs(dividend / divisor) < kLeast;
  if (divisor == 0 || dividend == 0) return {NAN, false};
  if (exponentField(dividend) - exponentField(divisor) >= (sizeof(T) == 4 ? 96 : 768)) {
    return {value == divisor ? up : value, true};
  }
  if (std::fabs(divisor) < kLeast) return {up, false};
  if (std::fabs(divisor) > 1 / kLeast) return {!isQuotientTiny || value == divisor ? down : value, isQuotientTiny};
  if (isQuotientTiny) return {value == dividend ? up : value, true};
  return {exponentField(dividend) <= (sizeof(T) == 4 ? 23 : 53) ? up : value, false};
}

template <typename T>
T finishDivision(T a, T b, T c, bool isScaled) {
  const T sum = std::fma(a, b, c);
  if (!isScaled) return sum;
  if (std::fabs(c) >= 2) return std::ldexp(sum, kDivisionScale<T>);
  // A denormal must be rounded only once, so what the first rounding dropped breaks a tie.
  const T dropped = std::fma(a, b, c - sum);
  const long double nudge = dropped == 0 ? 0 : std::copysign(sum * 0x1p-60L, dropped);
  return std::ldexp(sum + nudge, -kDivisionScale<T>);
}

template <typename T>
T fixDivision(T quotient, T divisor, T dividend) {
  if (!std::isfinite(divisor) || !std::isfinite(dividend) || divisor == 0 || dividend == 0) return dividend / divisor;
  const T sign = std::signbit(divisor) == std::signbit(dividend) ? 1 : -1;
  if (exponentField(dividend) - exponentField(divisor) < (sizeof(T) == 4 ? -150 : -1075)) return sign * 0;
  return sign * (std::isfinite(quotient) ? std::fabs(quotient) : INFINITY);
}

/// The 53 bits of 2/pi that matter to one step of reducing a large angle.
f64 twoOverPiSegment(f64 angle, u32 segment) {
  static constexpr u64 kTwoOverPi[] = {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                       0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
                                       0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
                                       0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                       0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  const int exponent = exponentField(angle);
  const size_t first = (53 * (segment % 32)) + std::max(exponent - 1077, 0);
  u64 bits = 0;
  for (size_t bit = first; bit < first + 53; ++bit) {
    bits = bits << 1 | (bit < 1201 ? kTwoOverPi[bit / 64] >> (63 - (bit % 64)) & 1 : 0);
  }
  return std::ldexp(static_cast<f64>(bits), (exponent >= 1968 ? 128 : 0) - 53 - static_cast<int>(first));
}

constexpr auto kFusedMultiplyAdd = [](auto a, auto b, auto c) { return std::fma(a, b, c); };

template <typename T, typename Integer>
void addForFloat(Operations& ops, std::string_view suffix) {
  ops.add<T(T, T)>("v_add", std::plus(), suffix);
  ops.add<T(T, T)>("v_mul", std::multiplies(), suffix);
  ops.add<T(T, T, T)>("v_fma", kFusedMultiplyAdd, suffix);
  ops.add<T(T, T, T)>("v_fmac", kFusedMultiplyAdd, suffix);
  ops.add<T(T, T)>("v_min", [](auto a, auto b) { return extremum<false>(a, b); }, suffix);
  ops.add<T(T, T)>("v_max", [](auto a, auto b) { return extremum<true>(a, b); }, suffix);
  ops.add<T(T)>("v_trunc", [](auto a) { return std::trunc(a); }, suffix);
  ops.add<T(T)>("v_floor", [](auto a) { return std::floor(a); }, suffix);
  ops.add<T(T)>("v_ceil", [](auto a) { return std::ceil(a); }, suffix);
  ops.add<T(T)>("v_rndne", [](auto a) { return std::nearbyint(a); }, suffix);
  const auto fraction = [](auto a) {
    const auto belowOne = fromBits<T>(toBits<T>(1.0) - 1);
    return std::min(a - std::floor(a), belowOne);
  };
  ops.add<T(T)>("v_fract", fraction, suffix);
  ops.add<T(T, Integer)>("v_ldexp", [](auto a, int b) { return std::ldexp(a, b); }, suffix);
  const auto mantissa = [](auto a) {
    int exponent = 0;
    return std::frexp(a, &exponent);
  };
  ops.add<T(T)>("v_frexp_mant", mantissa, suffix);
  ops.add<Integer(T)>(
      sizeof(Integer) == 2 ? "v_frexp_exp_i16" : "v_frexp_exp_i32",
      [](auto a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; }, suffix);
  ops.add<T(T)>("v_rcp", approximately<T>([](double a) { return 1 / a; }), suffix);
  ops.add<T(T)>("v_rsq", approximately<T>([](double a) { return 1 / std::sqrt(a); }), suffix);
  ops.add<T(T)>("v_sqrt", approximately<T>([](double a) { return std::sqrt(a); }), suffix);
  ops.add<T(T, T, T)>("v_div_fixup", [](auto a, auto b, auto c) { return fixDivision(a, b, c); }, suffix);
  static constexpr const char* kPredicates[] = {"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                                "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};
  ops.addComparisons<T>(kPredicates, suffix);
}

double radians(double turns) { return 2 * std::numbers::pi * std::remainder(turns, 1.0); }

template <typename T>
void addBelowDouble(Operations& ops, std::string_view suffix) {
  ops.add<T(T, T)>("v_sub", std::minus(), suffix);
  ops.add<T(T, T)>("v_subrev", [](auto a, auto b) { return b - a; }, suffix);
  using Ternary = T(T, T, T);
  ops.add<Ternary>("v_min3", [](auto a, auto b, auto c) { return extremum<false>(extremum<false>(a, b), c); }, suffix);
  ops.add<Ternary>("v_max3", [](auto a, auto b, auto c) { return extremum<true>(extremum<true>(a, b), c); }, suffix);
  ops.add<Ternary>("v_med3", [](auto a, auto b, auto c) { return median(a, b, c); }, suffix);
  ops.add<T(T)>("v_exp", approximately<T>([](double a) { return std::exp2(a); }), suffix);
  ops.add<T(T)>("v_log", approximately<T>([](double a) { return std::log2(a); }), suffix);
  ops.add<T(T)>("v_sin", [](double a) { return std::sin(radians(a)); }, suffix);
  ops.add<T(T)>("v_cos", [](double a) { return std::cos(radians(a)); }, suffix);
}

template <typename T>
void addDivision(Operations& ops, std::string_view suffix) {
  ops.add<Flagged<T>(T, T, T)>("v_div_scale", [](T a, T b, T c) { return scaleForDivision(a, b, c); }, suffix);
  ops.add<T(T, T, T, bool)>("v_div_fmas", [](T a, T b, T c, bool d) { return finishDivision(a, b, c, d); }, suffix);
}

}  // namespace

void addFloatOperations(Operations& operations) {
  addForFloat<f16, i16>(operations, "_f16");
  addForFloat<f32, i32>(operations, "_f32");
  addForFloat<f64, i32>(operations, "_f64");
  addBelowDouble<f16>(operations, "_f16");
  addBelowDouble<f32>(operations, "_f32");
  addDivision<f32>(operations, "_f32");
  addDivision<f64>(operations, "_f64");
  for (const auto& [alias, name] : {std::pair{"v_fmamk_f32", "v_fma_f32"},
                                    {"v_fmaak_f32", "v_fma_f32"},
                                    {"v_fma_legacy_f16", "v_fma_f16"},
                                    {"v_div_fixup_legacy_f16", "v_div_fixup_f16"},
                                    {"v_rcp_iflag_f32", "v_rcp_f32"}}) {
    operations.byName[alias] = operations.byName.at(name);
  }
  operations.add<f32(f32, f32)>("v_mul_legacy_f32", [](f32 a, f32 b) { return a == 0 || b == 0 ? 0 : a * b; });
  operations.add<f64(f64, u32)>("v_trig_preop_f64", [](f64 a, u32 b) { return twoOverPiSegment(a, b); });
  const auto dot = [](HalfPair a, HalfPair b, f64 sum) {
    for (const int first : {0, 16})
      sum += decodeHalf(static_cast<u32>(a) >> first) * decodeHalf(static_cast<u32>(b) >> first);
    return sum;
  };
  for (const char* name : {"v_dot2_f32_f16", "v_dot2c_f32_f16"})
    operations.add<f32(HalfPair, HalfPair, f32)>(name, dot);
  const auto isHalfIn = [](HalfBits a, u32 classes) { return classes >> classOf(static_cast<u16>(a), 10); };
  operations.add<u32(HalfBits, u32)>("v_cmp_class_f16", isHalfIn).accepted = 1;
  operations.add<u32(u32, u32)>("v_cmp_class_f32", [](u32 a, u32 b) { return b >> classOf(a, 23); }).accepted = 1;
  operations.add<u32(u64, u32)>("v_cmp_class_f64", [](u64 a, u32 b) { return b >> classOf(a, 52); }).accepted = 1;
}

}  // namespace amdsim
