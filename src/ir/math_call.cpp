#include "ir/math_call.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/compute.h"
#include "ir/element.h"

namespace despina::ir {

/// The operands as numbers and as bit patterns.
struct MathOperands {
  double x = 0, y = 0, z = 0, w = 0;
  int64_t i = 0, j = 0, k = 0;  ///< extended by their signedness
  uint64_t bits = 0;            ///< of the first
  DType type{};                 ///< of the first
};

/// One of `real` and `whole` is set. A whole result is a bit pattern.
struct MathFunction {
  std::string_view name;
  size_t operandCount;
  double (*real)(const MathOperands&) = nullptr;
  uint64_t (*whole)(const MathOperands&) = nullptr;
};

namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double scaledErfc(double x) {
  if (!(x > 25)) return static_cast<double>(std::exp(static_cast<long double>(x) * x) * std::erfc(x));
  double sum = 1;
  double term = 1;
  for (int n = 1; n < 10; ++n) sum += term *= (1 - 2 * n) / (2 * x * x);
  return sum * inv_sqrtpi / x;
}

double inverseErfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? kInfinity : y == 2 ? -kInfinity : std::nan("");
  if (y > 1) return -inverseErfc(2 - y);
  double x = std::sqrt(-std::log(y));  // an upper bound, from which Newton's method on log erfc converges
  for (int step = 0; step < 12; ++step) {
    const double scaled = scaledErfc(x);
    x += (std::log(scaled) - x * x - std::log(y)) * scaled / (2 * inv_sqrtpi);
  }
  return x;
}

double inverseErf(double y) {
  if (!(std::fabs(y) < 0.5)) return std::copysign(inverseErfc(1 - std::fabs(y)), y);
  double x = y / (2 * inv_sqrtpi);
  for (int step = 0; step < 6; ++step) x -= (std::erf(x) - y) * std::exp(x * x) / (2 * inv_sqrtpi);
  return x;
}

/// The modified Bessel function of the first kind, by its power series.
double besselI(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (int n = 1; n < 1000 && std::fabs(term) > std::fabs(sum) * 1e-18; ++n)
    sum += term *= x * x / (4 * n * (n + order));
  return sum;
}

double sinPi(double x) {
  const double turn = std::remainder(x, 2.0);
  return std::sin(pi * (std::fabs(turn) > 0.5 ? std::copysign(1.0, turn) - turn : turn));
}

double cosPi(double x) { return std::sin(pi * (0.5 - std::fabs(std::remainder(x, 2.0)))); }

double logGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double fusedMultiplyAdd(const MathOperands& a) {
  if (a.type != DType::F32) return std::fma(a.x, a.y, a.z);
  return std::fma(static_cast<float>(a.x), static_cast<float>(a.y), static_cast<float>(a.z));
}

int toExponent(double value) { return static_cast<int>(std::fmin(std::fmax(value, -1e5), 1e5)); }

uint64_t reverseBits(uint64_t bits, int width) {
  uint64_t reversed = 0;
  for (int i = 0; i < width; ++i) reversed |= (bits >> i & 1) << (width - 1 - i);
  return reversed;
}

uint64_t permuteBytes(const MathOperands& a) {
  const uint64_t bytes = static_cast<uint64_t>(a.j) << 32 | static_cast<uint32_t>(a.i);
  uint64_t result = 0;
  for (int n = 0; n < 4; ++n) result |= (bytes >> 8 * (a.k >> 4 * n & 7) & 0xFF) << 8 * n;
  return result;
}

int64_t low24(int64_t value, DType type) { return isSigned(type) ? value << 40 >> 40 : value & 0xFFFFFF; }

uint64_t highProduct(const MathOperands& a) {
  return Computation(OpKind::MulHigh, a.type)(std::array{a.bits, encodeInteger(a.type, a.j)});
}

#define REAL(name, count, ...)                                               \
  MathFunction {                                                             \
    name, count, [](const MathOperands& a) -> double { return __VA_ARGS__; } \
  }
#define WHOLE(name, count, ...)                                                         \
  MathFunction {                                                                        \
    name, count, nullptr, [](const MathOperands& a) -> uint64_t { return __VA_ARGS__; } \
  }
#define LIBM1(name) REAL(#name, 1, ::name(a.x))
#define LIBM2(name) REAL(#name, 2, ::name(a.x, a.y))

// clang-format off
constexpr std::array kFunctions = {
    LIBM1(acos), LIBM1(acosh), LIBM1(asin), LIBM1(asinh), LIBM1(atan), LIBM1(atanh), LIBM1(cbrt), LIBM1(ceil),
    LIBM1(cos), LIBM1(cosh), LIBM1(erf), LIBM1(erfc), LIBM1(exp), LIBM1(exp2), LIBM1(expm1), LIBM1(fabs), LIBM1(floor),
    LIBM1(j0), LIBM1(j1), LIBM1(log), LIBM1(log10), LIBM1(log1p), LIBM1(log2), LIBM1(logb), LIBM1(nearbyint),
    LIBM1(rint), LIBM1(round), LIBM1(sin), LIBM1(sinh), LIBM1(sqrt), LIBM1(tan), LIBM1(tanh), LIBM1(tgamma),
    LIBM1(trunc), LIBM1(y0), LIBM1(y1),
    LIBM2(atan2), LIBM2(copysign), LIBM2(fdim), LIBM2(fmax), LIBM2(fmin), LIBM2(fmod), LIBM2(hypot), LIBM2(pow),
    LIBM2(remainder),
    REAL("add", 2, a.x + a.y),
    REAL("sub", 2, a.x - a.y),
    REAL("mul", 2, a.x * a.y),
    REAL("div", 2, a.x / a.y),
    REAL("fma", 3, fusedMultiplyAdd(a)),
    REAL("rcp", 1, 1 / a.x),
    REAL("rcp64h", 1, 1 / a.x),
    REAL("rsqrt", 1, 1 / std::sqrt(a.x)),
    REAL("rcbrt", 1, 1 / std::cbrt(a.x)),
    REAL("rhypot", 2, 1 / std::hypot(a.x, a.y)),
    REAL("norm3d", 3, std::hypot(std::hypot(a.x, a.y), a.z)),
    REAL("rnorm3d", 3, 1 / std::hypot(std::hypot(a.x, a.y), a.z)),
    REAL("norm4d", 4, std::hypot(std::hypot(a.x, a.y), std::hypot(a.z, a.w))),
    REAL("rnorm4d", 4, 1 / std::hypot(std::hypot(a.x, a.y), std::hypot(a.z, a.w))),
    REAL("exp10", 1, std::pow(10.0, a.x)),
    REAL("powi", 2, std::pow(a.x, a.y)),
    REAL("ldexp", 2, std::ldexp(a.x, toExponent(a.y))),
    REAL("scalbn", 2, std::ldexp(a.x, toExponent(a.y))),
    REAL("saturate", 1, std::fmin(std::fmax(a.x, 0.0), 1.0)),
    REAL("sinpi", 1, sinPi(a.x)),
    REAL("cospi", 1, cosPi(a.x)),
    REAL("lgamma", 1, logGamma(a.x)),
    REAL("erfcx", 1, scaledErfc(a.x)),
    REAL("erfinv", 1, inverseErf(a.x)),
    REAL("erfcinv", 1, inverseErfc(a.x)),
    REAL("normcdf", 1, std::erfc(-a.x / sqrt2) / 2),
    REAL("normcdfinv", 1, -sqrt2 * inverseErfc(2 * a.x)),
    REAL("jn", 2, ::jn(toExponent(a.x), a.y)),
    REAL("yn", 2, ::yn(toExponent(a.x), a.y)),
    REAL("cyl_bessel_i0", 1, besselI(0, a.x)),
    REAL("cyl_bessel_i1", 1, besselI(1, a.x)),
    REAL("llrint", 1, std::nearbyint(a.x)),
    REAL("llround", 1, std::round(a.x)),
    REAL("ilogb", 1, std::fmax(std::logb(a.x), -kInfinity)),  // C's own differs by host at zero and NaN
    REAL("isnan", 1, std::isnan(a.x)),
    REAL("isinf", 1, std::isinf(a.x)),
    REAL("isfinite", 1, std::isfinite(a.x)),
    REAL("finite", 1, std::isfinite(a.x)),
    REAL("signbit", 1, std::signbit(a.x)),
    REAL("convert", 1, a.x),
    WHOLE("popc", 1, std::popcount(a.bits)),
    WHOLE("clz", 1, std::countl_zero(a.bits) - (64 - bitWidth(a.type))),
    WHOLE("ffs", 1, a.bits == 0 ? 0 : std::countr_zero(a.bits) + 1),
    WHOLE("brev", 1, reverseBits(a.bits, bitWidth(a.type))),
    WHOLE("byte_perm", 3, permuteBytes(a)),
    WHOLE("mulhi", 2, highProduct(a)),
    WHOLE("mul24", 2, low24(a.i, a.type) * low24(a.j, a.type)),
    WHOLE("sad", 3, std::abs(a.i - a.j) + a.k),
    WHOLE("hadd", 2, (a.i + a.j) >> 1),
    WHOLE("rhadd", 2, (a.i + a.j + 1) >> 1),
    WHOLE("double2hiint", 1, a.bits >> 32),
    WHOLE("double2loint", 1, a.bits),
    WHOLE("hiloint2double", 2, a.bits << 32 | static_cast<uint32_t>(a.j)),
};
// clang-format on

#undef REAL
#undef WHOLE
#undef LIBM1
#undef LIBM2

/// In the order of `Rounding`.
constexpr std::array<std::string_view, 4> kSuffixes = {"_rn", "_rz", "_rd", "_ru"};
constexpr std::array kRoundingModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

/// Sets the processor's rounding for a scope.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding) : changes_(rounding != Rounding::NearestEven) {
    if (changes_) std::fesetround(kRoundingModes[static_cast<size_t>(rounding)]);
  }
  ~RoundingScope() {
    if (changes_) std::fesetround(FE_TONEAREST);
  }

 private:
  bool changes_;
};

// Not inlined, or the compiler could move the arithmetic out of the RoundingScope.
[[gnu::noinline]] double toDouble(uint64_t bits, DType type) {
  if (isFloat(type)) return decodeFloat(type, bits);
  if (bits == 0) return 0;  // converting an unsigned integer ends in a subtraction, which rounding down makes -0
  return isSigned(type) ? static_cast<double>(decodeInteger(type, bits)) : static_cast<double>(bits);
}

}  // namespace

std::optional<MathCall> MathCall::of(std::string_view name, DType result, std::span<const DType> operands) {
  MathCall call;
  for (size_t i = 0; i < kSuffixes.size(); ++i) {
    if (!name.ends_with(kSuffixes[i])) continue;
    call.rounding_ = static_cast<Rounding>(i);
    name = name.find('2') == std::string_view::npos ? name.substr(0, name.size() - kSuffixes[i].size()) : "convert";
  }
  const auto* const found = std::find_if(kFunctions.begin(), kFunctions.end(), [&](const MathFunction& function) {
    return function.name == name && function.operandCount == operands.size();
  });
  if (found == kFunctions.end()) return std::nullopt;
  call.function_ = found;
  call.result_ = result;
  std::copy(operands.begin(), operands.end(), call.operands_.begin());
  return call;
}

std::optional<MathCall> MathCall::of(const Function& fn, const Op& op) {
  std::vector<DType> types;
  for (const ValueId operand : op.operands) types.push_back(fn.dtype(operand));
  return of(op.math().text, fn.dtype(op.result()), types);
}

bool MathCall::scalesFloats() const {
  return function_->name == "ldexp" && rounding_ == Rounding::NearestEven && result_ == DType::F32 &&
         operands_[0] == DType::F32 && operands_[1] == DType::F32;
}

uint64_t MathCall::operator()(std::span<const uint64_t> operands) const {
  const auto integer = [&](size_t n) { return n < operands.size() ? decodeInteger(operands_[n], operands[n]) : 0; };
  const auto real = [&](size_t n) { return n < operands.size() ? toDouble(operands[n], operands_[n]) : 0; };
  if (function_->whole) {
    const uint64_t bits = function_->whole(
        {.i = integer(0), .j = integer(1), .k = integer(2), .bits = operands[0], .type = operands_[0]});
    return encodeInteger(result_, static_cast<int64_t>(bits));
  }
  const RoundingScope scope(rounding_);
  const double value = function_->real({.x = real(0), .y = real(1), .z = real(2), .w = real(3), .type = operands_[0]});
  if (isFloat(result_)) return encodeFloat(result_, value, rounding_);
  return convert(std::bit_cast<uint64_t>(std::nearbyint(value)), DType::F64, result_);
}

}  // namespace despina::ir
