#include "cpu/machine/convert.h"

#include <cmath>

#include "ir/element.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

using ir::Rounding;

constexpr int kMantissaBits = 23;  // of fp32, through which all narrower floats go
constexpr int kBias = 127;
constexpr int64_t kMagnitudeMask = 0x7FFFFFFF;
constexpr int64_t kInfinity = 0x7F800000;
constexpr int64_t kQuietNan = 0x7FC00000;

bool isNarrowFloat(DType type) { return isFloat(type) && bitWidth(type) < 32; }

/// fp16 or an fp8 type.
struct SmallFormat : ir::FloatFormat {
  explicit SmallFormat(DType type) : FloatFormat(of(type)), width(bitWidth(type)), hasOneZero(isFnuz(type)) {}

  int64_t signBit() const { return int64_t{1} << (width - 1); }
  int shift() const { return kMantissaBits - mantissaBits; }
  int64_t rebias() const { return int64_t{kBias - bias} << kMantissaBits; }
  double smallestStep() const { return std::ldexp(1.0, 1 - bias - mantissaBits); }

  int width;
  bool hasOneZero;  ///< and then a sign bit alone is NaN
};

Reg widenInSoftware(Code& code, const Reg& value, const SmallFormat& format) {
  const Reg bits = code.resize(value, Kind::I32, false);
  const Reg magnitude = code.binary("and", bits, format.signBit() - 1);
  const Reg normal = code.add(code.binary("shl", magnitude, format.shift()), format.rebias());
  const Reg subnormal = code.binary("fmul", code.convert("sitofp", magnitude, Kind::F32), f32(format.smallestStep()));
  Reg result = code.select(code.less(magnitude, 1 << format.mantissaBits), code.bitcast(subnormal, Kind::I32), normal);
  const Reg isNan = format.hasOneZero ? code.equal(bits, format.signBit()) : code.less(format.largestFinite, magnitude);
  result = code.select(isNan, kQuietNan, result);
  if (format.hasInfinity) result = code.select(code.equal(magnitude, format.largestFinite + 1), kInfinity, result);
  const Reg sign = code.binary("shl", code.binary("and", bits, format.signBit()), 32 - format.width);
  return code.bitcast(code.binary("or", result, sign), Kind::F32);
}

Reg widen(Code& code, const Reg& value, DType from) {
  if (from == DType::BF16) return code.bitcast(code.binary("shl", code.resize(value, Kind::I32, false), 16), Kind::F32);
  if (from == DType::F16 && code.module.target.convertsHalves) {
    return code.convert("fpext", code.bitcast(value, Kind::F16), Kind::F32);
  }
  return widenInSoftware(code, value, SmallFormat(from));
}

/// `bits >> count`, to nearest and ties to even.
Reg shiftRounding(Code& code, const Reg& bits, int count) {
  const Reg isOdd = code.binary("and", code.binary("lshr", bits, count), 1);
  return code.binary("lshr", code.add(code.add(bits, (int64_t{1} << (count - 1)) - 1), isOdd), count);
}

Reg narrowInSoftware(Code& code, const Reg& value, const SmallFormat& format) {
  const Reg bits = code.bitcast(value, Kind::I32);
  const Reg magnitude = code.binary("and", bits, kMagnitudeMask);
  const Reg normal = shiftRounding(code, code.subtract(magnitude, format.rebias()), format.shift());
  // Adding a number whose last place is the smallest step makes the hardware round to a whole number of steps.
  const Reg carrier = f32(std::ldexp(format.smallestStep(), kMantissaBits));
  const Reg sum = code.binary("fadd", code.bitcast(magnitude, Kind::F32), carrier);
  const Reg subnormal = code.subtract(code.bitcast(sum, Kind::I32), code.bitcast(carrier, Kind::I32));
  Reg result = code.select(code.less(magnitude, format.rebias() + (1 << kMantissaBits)), subnormal, normal);
  result = code.min(result, format.largestFinite + (format.width == 8 ? 0 : 1));
  Reg sign = code.binary("and", code.binary("lshr", bits, 32 - format.width), format.signBit());
  if (format.hasOneZero) sign = code.select(code.equal(result, 0), 0, sign);
  result = code.binary("or", result, sign);
  result = code.select(code.less(kInfinity, magnitude), format.signBit() - (format.hasOneZero ? 0 : 1), result);
  return code.resize(result, integerKind(format.width), false);
}

/// From fp32 to a narrower float, or from fp64 to fp32.
Reg narrowToNearest(Code& code, const Reg& value, DType to) {
  if (to == DType::F32) return code.convert("fptrunc", value, Kind::F32);
  if (to == DType::BF16) {
    const Reg rounded = shiftRounding(code, code.bitcast(value, Kind::I32), 16);
    return code.resize(code.select(code.compare("fcmp uno", value, value), 0x7FFF, rounded), Kind::I16, false);
  }
  if (to == DType::F16 && code.module.target.convertsHalves) {
    return code.bitcast(code.convert("fptrunc", value, Kind::F16), Kind::I16);
  }
  return narrowInSoftware(code, value, SmallFormat(to));
}

/// Rounds to nearest, then steps the magnitude by one if that went the wrong way.
Reg narrow(Code& code, const Reg& value, DType from, DType to, Rounding rounding) {
  Reg nearest = narrowToNearest(code, value, to);
  if (rounding == Rounding::NearestEven) return nearest;
  const Reg wanted = code.intrinsic("fabs", {value});
  const Reg got = code.intrinsic("fabs", {cast(code, nearest, to, from)});
  const Reg bits = code.bitcast(nearest, integerKind(bitWidth(to)));
  const Reg inward = code.select(code.compare("fcmp ogt", got, wanted), code.subtract(bits, 1), bits);
  if (rounding == Rounding::TowardZero) return code.bitcast(inward, nearest.kind);
  Reg fellShort = code.compare("fcmp olt", got, wanted);
  if (bitWidth(to) == 8) {
    fellShort = code.both(fellShort, code.less(code.binary("and", bits, 0x7F), SmallFormat(to).largestFinite));
  }
  const Reg outward = code.select(fellShort, code.add(bits, 1), bits);
  const Reg goesOut =
      code.compare(rounding == Rounding::Up ? "fcmp ogt" : "fcmp olt", value, Reg::zero(value.kind, value.lanes));
  return code.bitcast(code.select(goesOut, outward, inward), nearest.kind);
}

/// The same for a type with one zero, across which no step can be taken: the magnitude is rounded, and then signed.
Reg narrowWithOneZero(Code& code, const Reg& value, DType to, Rounding rounding) {
  const Reg isNegative = code.compare("fcmp olt", value, Reg::zero(value.kind, value.lanes));
  const auto rounded = [&](Rounding outward) {
    const Rounding direction = rounding == outward ? Rounding::Up : Rounding::TowardZero;
    return narrow(code, code.intrinsic("fabs", {value}), DType::F32, to, direction);
  };
  const Reg below = rounded(Rounding::Down);
  const Reg negated = code.select(code.equal(below, 0), below, code.binary("or", below, -0x80));
  return code.select(isNegative, negated, rounded(Rounding::Up));
}

/// From fp64 to fp32, with the last bit set if any were lost, so that rounding further is as good as rounding once.
Reg narrowToOdd(Code& code, const Reg& value) {
  const Reg truncated = narrow(code, value, DType::F64, DType::F32, Rounding::TowardZero);
  const Reg isInexact = code.compare("fcmp one", code.convert("fpext", truncated, Kind::F64), value);
  return code.bitcast(code.binary("or", code.bitcast(truncated, Kind::I32), code.resize(isInexact, Kind::I32, false)),
                      Kind::F32);
}

// LLVM's saturating conversions handle vectors one lane at a time.
Reg floatToInteger(Code& code, const Reg& value, DType to) {
  const int valueBits = bitWidth(to) - (isSigned(to) ? 1 : 0);
  const auto largest = static_cast<int64_t>(~uint64_t{0} >> (64 - valueBits));
  const double limit = std::ldexp(1.0, valueBits);
  Reg result = code.convert(isSigned(to) ? "fptosi" : "fptoui", value, registerKind(to));
  result = code.select(code.compare("fcmp oge", value, Reg::real(value.kind, limit)), largest, result);
  if (!isSigned(to)) return code.select(code.compare("fcmp ule", value, Reg::real(value.kind, 0)), 0, result);
  result = code.select(code.compare("fcmp ole", value, Reg::real(value.kind, -limit)), ~largest, result);
  return code.select(code.compare("fcmp uno", value, value), 0, result);
}

Reg integerToFloat(Code& code, Reg value, DType from, DType to, Rounding rounding) {
  const bool isDirect = to == DType::F64 || (to == DType::F32 && rounding == Rounding::NearestEven);
  const DType through = isDirect ? to : bitWidth(from) <= 16 ? DType::F32 : DType::F64;
  if (bitWidth(from) < 32) value = code.resize(value, Kind::I32, isSigned(from));
  if (bitWidth(from) == 64 && !isDirect) {
    // Bits that a double would round away are folded into one that it keeps.
    constexpr int64_t kLost = (1 << 11) - 1;
    const Reg sticky =
        code.binary("and", code.binary("or", value, code.add(code.binary("and", value, kLost), kLost)), ~kLost);
    const Reg shifted = isSigned(from) ? code.add(value, int64_t{1} << 53) : value;
    value = code.select(code.compare("icmp ugt", shifted, int64_t{1} << (isSigned(from) ? 54 : 53)), sticky, value);
  }
  const bool fitsSigned = isSigned(from) || bitWidth(from) < 32;
  return cast(code, code.convert(fitsSigned ? "sitofp" : "uitofp", value, registerKind(through)), through, to,
              rounding);
}

}  // namespace

Kind registerKind(DType type) {
  if (type == DType::Pointer) return Kind::Pointer;
  return type == DType::F32 ? Kind::F32 : type == DType::F64 ? Kind::F64 : integerKind(bitWidth(type));
}

Kind memoryKind(DType type) { return type == DType::I1 ? Kind::I8 : registerKind(type); }

Reg constant(DType type, uint64_t bits) {
  const Kind kind = registerKind(type);
  const Reg pattern = Reg::integer(integerKind(bitWidth(type)), static_cast<int64_t>(bits));
  if (kind == Kind::Pointer) return {kind, 1, format("inttoptr ({} to ptr)", pattern.typed())};
  return isFloat(kind) ? Reg(kind, 1, format("bitcast ({} to {})", pattern.typed(), Reg::zero(kind).type())) : pattern;
}

Reg fromBits(Code& code, const Reg& bits, DType type) {
  return code.bitcast(code.resize(bits, integerKind(bitWidth(type)), false), registerKind(type));
}

Reg toBits(Code& code, const Reg& value) {
  return code.resize(code.bitcast(value, integerKind(bitWidth(value.kind))), Kind::I64, false);
}

Reg cast(Code& code, const Reg& value, DType from, DType to, Rounding rounding) {
  if (from == to) return value;
  if (isNarrowFloat(from)) return cast(code, widen(code, value, from), DType::F32, to, rounding);
  if (to == DType::I1)
    return code.compare(isFloat(from) ? "fcmp une" : "icmp ne", value, Reg::zero(value.kind, value.lanes));
  if (isInteger(from)) {
    return isInteger(to) ? code.resize(value, registerKind(to), isSigned(from))
                         : integerToFloat(code, value, from, to, rounding);
  }
  if (isInteger(to)) return floatToInteger(code, value, to);
  if (to == DType::F64) return code.convert("fpext", value, Kind::F64);
  if (from == DType::F64 && to != DType::F32) return cast(code, narrowToOdd(code, value), DType::F32, to, rounding);
  if (isFnuz(to) && rounding != Rounding::NearestEven) return narrowWithOneZero(code, value, to, rounding);
  return narrow(code, value, from, to, rounding);
}

}  // namespace despina::cpu
