#include "ir/compute.h"

#include <algorithm>
#include <cmath>

#include "ir/cases.h"
#include "ir/element.h"
#include "support/check.h"

namespace despina::ir {
namespace {

uint64_t wrap(DType type, uint64_t value) { return encodeInteger(type, static_cast<int64_t>(value)); }

bool isLess(DType type, uint64_t a, uint64_t b) {
  return isSigned(type) ? decodeInteger(type, a) < decodeInteger(type, b) : a < b;
}

uint64_t divide(OpKind kind, DType type, uint64_t a, uint64_t b) {
  if (b == 0) return 0;
  if (!isSigned(type)) return kind == OpKind::Div ? a / b : a % b;
  const int64_t x = decodeInteger(type, a);
  const int64_t y = decodeInteger(type, b);
  if (y == -1) return kind == OpKind::Div ? -a : 0;  // the one quotient that overflows
  return kind == OpKind::Div ? x / y : x % y;
}

uint64_t multiplyHigh(DType type, uint64_t a, uint64_t b) {
  const auto extend = [&](uint64_t bits) -> __uint128_t {
    return isSigned(type) ? static_cast<__uint128_t>(decodeInteger(type, bits)) : bits;
  };
  return static_cast<uint64_t>(extend(a) * extend(b) >> bitWidth(type));
}

double roundToWhole(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::NearestEven: return std::nearbyint(value);
    case Rounding::TowardZero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: break;
  }
  return std::ceil(value);
}

double extreme(OpKind kind, double a, double b, bool propagatesNan) {
  // No branches, since which is the larger cannot be predicted.
  const double sign = std::copysign(1.0, a);
  const bool firstIsLess = a == b ? sign < 0 : a < b;
  const double ordinary = firstIsLess == (kind == OpKind::Min) ? a : b;
  const double unlessFirstIsNan = std::isnan(b) ? (propagatesNan ? b : a) : ordinary;
  return std::isnan(a) ? (propagatesNan ? a : b) : unlessFirstIsNan;
}

uint64_t floatToInteger(double value, DType type) {
  if (std::isnan(value)) return 0;
  const int valueBits = bitWidth(type) - (isSigned(type) ? 1 : 0);
  const uint64_t largest = ~uint64_t{0} >> (64 - valueBits);
  const double limit = std::ldexp(1.0, valueBits);
  if (value >= limit) return largest;
  if (!isSigned(type)) return value <= 0 ? 0 : static_cast<uint64_t>(value);
  return encodeInteger(type, static_cast<int64_t>(std::max(value, -limit)));
}

uint64_t integerToFloat(uint64_t bits, DType from, DType to, Rounding rounding) {
  const int64_t value = decodeInteger(from, bits);
  const bool negative = isSigned(from) && value < 0;
  uint64_t magnitude = negative ? -static_cast<uint64_t>(value) : bits;
  // Bits that a double would round away are folded into one that it keeps, so that the result rounds only once.
  constexpr uint64_t kLost = (1 << 11) - 1;
  if (to != DType::F64 && magnitude >> 53 != 0 && (magnitude & kLost) != 0)
    magnitude = (magnitude & ~kLost) | (kLost + 1);
  return encodeFloat(to, negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude), rounding);
}

[[gnu::always_inline]] inline uint64_t convertInline(uint64_t bits, DType from, DType to, Rounding rounding) {
  if (from == to) return bits;
  if (!isFloat(from)) {
    if (isFloat(to)) return integerToFloat(bits, from, to, rounding);
    return to == DType::I1 ? static_cast<uint64_t>(bits != 0) : encodeInteger(to, decodeInteger(from, bits));
  }
  const double value = decodeFloat(from, bits);
  if (isFloat(to)) return encodeFloat(to, value, rounding);
  return to == DType::I1 ? static_cast<uint64_t>(value != 0) : floatToInteger(value, to);
}

/// What MathCall gives for `ldexp`. Any power that matters to an fp32 is exact in a double, and so is the product.
DESPINA_WIDE_VECTORS void scaleFloats(const uint64_t* values, const uint64_t* powers, std::span<uint64_t> results) {
  constexpr double kFarthest = 400;
  for (size_t i = 0; i < results.size(); ++i) {
    const double power = decodeFloat(DType::F32, powers[i]);
    const int exponent = static_cast<int>(std::min(power > -kFarthest ? power : -kFarthest, kFarthest));
    results[i] = encodeFloat(DType::F32, decodeFloat(DType::F32, values[i]) * powerOfTwo(exponent));
  }
}

}  // namespace

uint64_t convert(uint64_t bits, DType from, DType to, Rounding rounding) {
  return convertInline(bits, from, to, rounding);
}

std::optional<Computation> Computation::of(const Function& fn, const Op& op) {
  if (!isElementwise(op.kind)) return std::nullopt;
  Computation computation(op.kind, fn.dtype(op.result()));
  computation.first_ = fn.dtype(op.operands.front());
  computation.last_ = fn.dtype(op.operands.back());
  if (info(op.kind).family == Family::Arithmetic) {
    computation.rounding_ = op.arithmetic().rounding;
    computation.propagatesNan_ = op.arithmetic().propagateNan;
  }
  if (op.kind == OpKind::Cast) computation.rounding_ = op.cast().rounding;
  if (op.kind == OpKind::Offset) computation.scale_ = op.scale();
  if (op.kind == OpKind::Math) {
    computation.math_ = MathCall::of(fn, op);
    if (!computation.math_) return std::nullopt;
  }
  return computation;
}

uint64_t Computation::operator()(std::span<const uint64_t> operands) const {
  return math_ ? (*math_)(operands) : onElements(operands);
}

[[gnu::always_inline]] inline uint64_t Computation::onElements(std::span<const uint64_t> operands) const {
  const uint64_t a = operands.front();
  const uint64_t b = operands.back();
  switch (kind_) {
    case DESPINA_FAMILY(Arithmetic): return isFloat(result_) ? onFloats(operands) : wrap(result_, onIntegers(a, b));
    case OpKind::Eq:
    case OpKind::Ne:
    case OpKind::Lt:
    case OpKind::Le: return compare(a, b) ? 1 : 0;
    case OpKind::Select: return a != 0 ? operands[1] : operands[2];
    case OpKind::Cast: return convertInline(a, first_, result_, rounding_);
    case OpKind::Offset: return a + static_cast<uint64_t>(decodeInteger(last_, b)) * static_cast<uint64_t>(scale_);
    case OpKind::Bitcast:
    case OpKind::Hint: return a;
    case OpKind::Math:
    case DESPINA_NOT_ELEMENTWISE: break;
  }
  internalError("not a simple operation on elements");
}

[[gnu::always_inline]] inline bool Computation::compare(uint64_t a, uint64_t b) const {
  const bool floats = isFloat(first_);
  const bool equal = floats ? decodeFloat(first_, a) == decodeFloat(first_, b) : a == b;
  if (kind_ == OpKind::Eq || kind_ == OpKind::Ne) return equal == (kind_ == OpKind::Eq);
  const bool less = floats ? decodeFloat(first_, a) < decodeFloat(first_, b) : isLess(first_, a, b);
  return less || (equal && kind_ == OpKind::Le);
}

[[gnu::always_inline]] inline uint64_t Computation::onIntegers(uint64_t a, uint64_t b) const {
  const DType type = result_;
  switch (kind_) {
    case OpKind::Add: return a + b;
    case OpKind::Sub: return a - b;
    case OpKind::Mul: return a * b;
    case OpKind::Div:
    case OpKind::Rem: return divide(kind_, type, a, b);
    case OpKind::MulHigh: return multiplyHigh(type, a, b);
    case OpKind::Min: return isLess(type, a, b) ? a : b;
    case OpKind::Max: return isLess(type, a, b) ? b : a;
    case OpKind::And: return a & b;
    case OpKind::Or: return a | b;
    case OpKind::Xor: return a ^ b;
    case OpKind::Shl: return b < 64 ? a << b : 0;
    case OpKind::Shr:
      if (isSigned(type)) return decodeInteger(type, a) >> std::min<uint64_t>(b, 63);
      return b < 64 ? a >> b : 0;
    case OpKind::Neg: return -a;
    case OpKind::Abs: return isLess(type, a, 0) ? -a : a;
    case OpKind::Fma:
    case OpKind::Round:
    case OpKind::Sqrt:
    case DESPINA_ALL_BUT(Arithmetic): break;
  }
  internalError("not an operation on integers");
}

// A double has more than twice the digits of any narrower type, so rounding through it is as good as rounding once.
[[gnu::always_inline]] inline uint64_t Computation::onFloats(std::span<const uint64_t> operands) const {
  const DType type = result_;
  const uint64_t signBit = uint64_t{1} << (bitWidth(type) - 1);
  const double a = decodeFloat(type, operands.front());
  const double b = decodeFloat(type, operands.back());
  switch (kind_) {
    case OpKind::Add: return encodeFloat(type, a + b);
    case OpKind::Sub: return encodeFloat(type, a - b);
    case OpKind::Mul: return encodeFloat(type, a * b);
    case OpKind::Div: return encodeFloat(type, a / b);
    case OpKind::Rem: return encodeFloat(type, std::fmod(a, b));
    case OpKind::Min:
    case OpKind::Max: return encodeFloat(type, extreme(kind_, a, b, propagatesNan_));
    case OpKind::Neg: return operands[0] ^ signBit;
    case OpKind::Abs: return operands[0] & ~signBit;
    case OpKind::Round: return encodeFloat(type, roundToWhole(a, rounding_));
    case OpKind::Sqrt: return encodeFloat(type, std::sqrt(a));
    case OpKind::Fma: {
      const double factor = decodeFloat(type, operands[1]);
      if (type != DType::F32) return encodeFloat(type, std::fma(a, factor, b));
      return encodeFloat(type, std::fma(static_cast<float>(a), static_cast<float>(factor), static_cast<float>(b)));
    }
    case OpKind::MulHigh:
    case OpKind::And:
    case OpKind::Or:
    case OpKind::Xor:
    case OpKind::Shl:
    case OpKind::Shr:
    case DESPINA_ALL_BUT(Arithmetic): break;
  }
  internalError("not an operation on floats");
}

/// With the operation and its types as constants, the C++ compiler boils `onElements` down to a few instructions.
template <OpKind Kind, DType Result, DType First, DType Last>
DESPINA_WIDE_VECTORS [[gnu::flatten]] bool Computation::applyAs(std::span<const uint64_t* const> operands,
                                                                std::span<uint64_t> results) const {
  constexpr bool kIgnoresTypes = Kind == OpKind::Select || Kind == OpKind::Bitcast || Kind == OpKind::Hint;
  if (kind_ != Kind || rounding_ != Rounding::NearestEven ||
      (!kIgnoresTypes && (result_ != Result || first_ != First || last_ != Last)))
    return false;
  Computation fixed(Kind, Result);
  fixed.first_ = First;
  fixed.last_ = Last;
  fixed.propagatesNan_ = propagatesNan_;
  fixed.scale_ = scale_;
  const uint64_t* first = operands.front();
  const uint64_t* middle = operands[operands.size() / 2];
  const uint64_t* last = operands.back();
  for (size_t i = 0; i < results.size(); ++i) results[i] = fixed.onElements(std::array{first[i], middle[i], last[i]});
  return true;
}

void Computation::applyToAll(std::span<const uint64_t* const> operands, std::span<uint64_t> results) const {
  using enum OpKind;
  using enum DType;
  if (hasWideVectors() && math_ && math_->scalesFloats()) return scaleFloats(operands[0], operands[1], results);
#define AS(...) applyAs<__VA_ARGS__>(operands, results)
#define ARITHMETIC(Type) \
  (AS(Add, Type) || AS(Sub, Type) || AS(Mul, Type) || AS(Lt, I1, Type) || AS(Le, I1, Type) || AS(Eq, I1, Type))
  // Only speed depends on this list.
  if (hasWideVectors() &&
      (AS(Offset, Pointer, Pointer, I32) || AS(Offset, Pointer, Pointer, I64) || AS(Select, I64) || AS(Bitcast, I64) ||
       AS(Hint, I64) || AS(And, I1) || ARITHMETIC(I64) || ARITHMETIC(I32) || ARITHMETIC(F32) || AS(Fma, F32) ||
       AS(Div, F32) || AS(Max, F32) || AS(Min, F32) || AS(Abs, F32) || AS(Neg, F32) || AS(Ne, I1, F32) ||
       AS(And, I32) || AS(Or, I32) || AS(Shl, I32) || AS(Shr, I32) || AS(Cast, I64, I32) || AS(Cast, I32, F32) ||
       AS(Cast, F32, I32) || AS(Round, F32) || AS(Cast, F32, F16) || AS(Cast, F16, F32) || AS(Cast, F32, BF16) ||
       AS(Cast, BF16, F32))) {
    return;
  }
#undef ARITHMETIC
#undef AS
  std::array<uint64_t, MathCall::kMaxOperands> elements{};
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t n = 0; n < operands.size(); ++n) elements[n] = operands[n][i];
    results[i] = (*this)({elements.data(), operands.size()});
  }
}

std::optional<uint64_t> computeElement(const Function& fn, const Op& op, std::span<const uint64_t> operandBits) {
  const std::optional<Computation> computation = Computation::of(fn, op);
  return computation ? std::optional((*computation)(operandBits)) : std::nullopt;
}

}  // namespace despina::ir
