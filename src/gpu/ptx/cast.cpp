#include "gpu/ptx/cast.h"

#include <array>
#include <cmath>

#include "analysis/range.h"
#include "gpu/ptx/pack.h"
#include "ir/element.h"

namespace despina::gpu {

using ir::Rounding;

namespace {

bool isFp8(DType type) { return type == DType::F8E4M3 || type == DType::F8E5M2; }

std::string_view modeOf(Rounding rounding) {
  constexpr std::array<std::string_view, 4> kModes = {"rn", "rz", "rm", "rp"};
  return kModes[static_cast<size_t>(rounding)];
}

/// Converts one element at a time. What has no instruction of its own goes by way of fp32.
class Converter {
 public:
  Converter(Code& code, const TargetInfo& target, Rounding rounding)
      : code_(code), target_(target), rounding_(rounding) {}

  Operand convert(DType from, DType to, Operand value) {
    if (from == to) return value;
    if (from == DType::I1) {
      const auto number = [&](int n) { return isFloat(to) ? floatConstant(code_, to, n) : constant(code_, to, n); };
      return code_.select(value, number(1), number(0));
    }
    if (isInteger(from)) return isInteger(to) ? betweenIntegers(from, to, value) : fromInteger(from, to, value);
    if (bitWidth(from) < 32) return convert(DType::F32, to, toFloat32(from, value));
    if (isInteger(to)) return toInteger(from, to, value);
    if (to == DType::F64) return code_.compute(Kind::B64, "cvt.f64.f32", {value});
    if (to == DType::F32) return cvt(modeOf(rounding_), to, from, value);
    if (from == DType::F64) value = roundToOdd(from, value);
    if (isFp8(to)) return toFp8(to, value);
    if (to == DType::BF16 && !target_.hasAmpereArithmetic) return toBf16(code_.inRegister(value));
    return cvt(modeOf(rounding_), to, DType::F32, value);
  }

 private:
  Operand cvt(std::string_view mode, DType to, DType from, Operand value) {
    return code_.compute(kindOf(to), format("cvt.{}.{}.{}", mode, suffixOf(to), suffixOf(from)),
                         {code_.inRegister(value)});
  }

  Operand float32(double value) { return floatConstant(code_, DType::F32, value); }

  Operand betweenIntegers(DType from, DType to, Operand value) {
    if (to == DType::I1) return code_.invert(code_.equal(value, immediate(value.kind, 0)));
    if (bitWidth(to) == 64) return bitWidth(from) == 64 ? value : code_.widen(value, isSigned(from));
    value = code_.narrow(value);
    return analysis::Range::of(from).fits(to) ? value : wrap(code_, to, value);
  }

  Operand fromInteger(DType from, DType to, Operand value) {
    if (bitWidth(to) >= 32 || to == DType::F16) return cvt(modeOf(rounding_), to, from, value);
    return convert(DType::F32, to, bitWidth(from) <= 16 ? cvt("rn", DType::F32, from, value) : roundToOdd(from, value));
  }

  Operand toInteger(DType from, DType to, Operand value) {
    const Operand zero = floatConstant(code_, from, 0);
    if (to == DType::I1) return code_.compute(Kind::Pred, format("setp.neu.{}", suffixOf(from)), {value, zero});
    Operand result = cvt("rzi", to, from, value);
    if (bitWidth(to) == 64 || from == DType::F64) {
      // These conversions turn NaN into the lowest integer.
      const Operand isNan = code_.compute(Kind::Pred, format("setp.nan.{}", suffixOf(from)), {value, value});
      result = code_.select(isNan, immediate(result.kind, 0), result);
    }
    if (bitWidth(to) >= 32) return result;
    const analysis::Range range = analysis::Range::of(to);
    if (!isSigned(to)) return code_.compute(Kind::B32, "min.u32", {result, imm(range.high)});
    return code_.min(code_.max(result, imm(range.low)), imm(range.high));
  }

  Operand toFloat32(DType from, Operand value) {
    if (from == DType::F16) return code_.compute(Kind::B32, "cvt.f32.f16", {value});
    if (from == DType::BF16) {
      if (const Code::Origin origin = code_.origin(value); origin.partCount == 2) {
        return origin.part == 0 ? code_.shift(origin.whole, 16) : code_.bitAnd(origin.whole, imm(0xFFFF0000));
      }
      return code_.shift(code_.compute(Kind::B32, "cvt.u32.u16", {value}), 16);
    }
    const auto fromHalfBits = [&](Operand bits) {
      return toFloat32(DType::F16, code_.compute(Kind::B16, "cvt.u16.u32", {code_.inRegister(bits)}));
    };
    if (from == DType::F8E5M2) return fromHalfBits(code_.shift(value, 8));
    // Laid into an fp16, an e4m3 number reads 2^8 too small.
    const Operand magnitude = code_.bitAnd(value, imm(0x7F));
    const Operand bits = code_.bitOr(code_.shift(code_.bitAnd(value, imm(0x80)), 8), code_.shift(magnitude, 7));
    const Operand scaled = code_.compute(Kind::B32, "mul.rn.f32", {fromHalfBits(bits), float32(256)});
    return code_.select(code_.equal(magnitude, imm(0x7F)), float32(NAN), scaled);
  }

  /// To fp32, keeping in the last bit whether anything was lost, so that a second rounding is still right.
  Operand roundToOdd(DType from, Operand value) {
    const Operand cut = cvt("rz", DType::F32, from, value);
    const Operand back =
        isFloat(from) ? code_.compute(Kind::B64, "cvt.f64.f32", {cut}) : cvt("rzi", from, DType::F32, cut);
    const Operand isInexact = code_.compute(Kind::Pred, format("setp.ne.{}", suffixOf(from)), {back, value});
    return code_.select(isInexact, code_.bitOr(cut, imm(1)), cut);
  }

  /// The upper half of the bits, after an addition that carries into it just where the magnitude is to be rounded up.
  Operand toBf16(Operand value) {
    Operand carry = imm(0);
    if (rounding_ == Rounding::NearestEven) {
      carry = code_.add(code_.bitAnd(code_.shift(value, -16), imm(1)), imm(0x7FFF));
    } else if (rounding_ != Rounding::TowardZero) {
      const Operand growsAway = code_.bitXor(code_.less(value, imm(0)), truth(rounding_ == Rounding::Up));
      carry = code_.select(growsAway, imm(0xFFFF), imm(0));
    }
    const Operand isNan = code_.compute(Kind::Pred, "setp.nan.f32", {value, value});
    const Operand word = code_.select(isNan, imm(0x7FFF0000), code_.add(value, carry));
    return unpack(code_, DType::BF16, {&word, 1}, 2)[1];
  }

  Operand toFp8(DType to, Operand value) {
    const bool isE4 = to == DType::F8E4M3;
    const int dropped = isE4 ? 20 : 21;  // of fp32's 23 mantissa bits
    const int bias = isE4 ? 7 : 15;
    const Operand sign = code_.bitAnd(value, imm(0x80000000));
    const Operand magnitude = code_.bitAnd(value, imm(0x7FFFFFFF));
    const Operand limited = code_.min(magnitude, float32(isE4 ? 448 : 57344));
    // Adding a power of two whose last place is the fp8 number's rounds there, and leaves the units in the low bits.
    const Operand exponent = code_.max(code_.shift(limited, -23), imm(128 - bias));
    const Operand anchor = code_.shift(code_.add(exponent, imm(dropped)), 23);
    const Operand sum = code_.compute(Kind::B32, format("add.{}.f32", modeOf(rounding_)),
                                      {code_.bitOr(limited, sign), code_.bitOr(anchor, sign)});
    const Operand bits =
        code_.add(code_.shift(code_.sub(exponent, imm(128 - bias)), 23 - dropped), code_.bitAnd(sum, imm(0xFF)));
    return code_.select(code_.less(imm(0x7F800000), magnitude), imm(0x7F), code_.bitOr(bits, code_.shift(sign, -24)));
  }

  Code& code_;
  const TargetInfo& target_;
  Rounding rounding_;
};

/// Converts two elements with one instruction; gives nothing if there is none.
Operands castPair(Code& code, const TargetInfo& target, DType from, DType to, Operands pair, Rounding rounding) {
  const bool hasFp8 = target.hasFp8Conversions;
  if (!target.hasAmpereArithmetic) return {};
  if (from == DType::F32 && kindOf(to) == Kind::B16 && rounding <= Rounding::TowardZero) {
    const Operand word =
        code.compute(Kind::B32, format("cvt.{}.{}x2.f32", modeOf(rounding), suffixOf(to)), {pair[1], pair[0]});
    return unpack(code, to, {&word, 1}, 2);
  }
  if (hasFp8 && isFp8(to) && isFloat(from) && from != DType::F64 && rounding == Rounding::NearestEven) {
    pair = cast(code, target, from, DType::F32, pair);
    const Operand half = code.compute(Kind::B16, format("cvt.rn.satfinite.{}x2.f32", suffixOf(to)), {pair[1], pair[0]});
    const Operand word = code.compute(Kind::B32, "cvt.u32.u16", {half});
    return unpack(code, to, {&word, 1}, 2);
  }
  if (hasFp8 && isFp8(from)) {
    const Operand half = code.compute(Kind::B16, "cvt.u16.u32", {pack(code, from, pair)[0]});
    const Operand word = code.compute(Kind::B32, format("cvt.rn.f16x2.{}x2", suffixOf(from)), {half});
    return cast(code, target, DType::F16, to, unpack(code, DType::F16, {&word, 1}, 2), rounding);
  }
  // These are exact in fp32, or else too large for fp16 either way. From there the first rule applies.
  const bool isExact =
      bitWidth(from) <= 16 || (isInteger(from) && to == DType::F16 && rounding == Rounding::NearestEven);
  if (isExact && from != DType::I1 && kindOf(to) == Kind::B16) {
    return cast(code, target, DType::F32, to, cast(code, target, from, DType::F32, pair), rounding);
  }
  return {};
}

}  // namespace

std::string_view suffixOf(DType type) {
  switch (type) {
    case DType::I1: return "pred";
    case DType::F8E4M3: return "e4m3";
    case DType::F8E5M2: return "e5m2";
    case DType::F16: return "f16";
    case DType::BF16: return "bf16";
    case DType::F32: return "f32";
    case DType::F64: return "f64";
    case DType::I64: return "s64";
    default: return bitWidth(type) == 64 ? "u64" : isSigned(type) ? "s32" : "u32";
  }
}

Operand constant(Code& code, DType type, uint64_t bits) {
  const Operand value = immediate(kindOf(type), ir::decodeInteger(type, bits));
  return isFloat(type) ? code.inRegister(value) : value;
}

Operand floatConstant(Code& code, DType type, double value) {
  return constant(code, type, ir::encodeFloat(type, value));
}

Operand wrap(Code& code, DType type, Operand value) {
  if (bitWidth(type) >= 32) return value;
  if (!isSigned(type)) return code.bitAnd(value, imm((1 << bitWidth(type)) - 1));
  return code.compute(Kind::B32, "bfe.s32", {value, imm(0), imm(bitWidth(type))});
}

Operand bitcast(Code& code, DType from, DType to, Operand value) {
  if (isFloat(to)) value = code.inRegister(value);
  if (kindOf(to) == Kind::B16)
    return kindOf(from) == Kind::B16 ? value : code.compute(Kind::B16, "cvt.u16.u32", {value});
  if (kindOf(from) == Kind::B16) value = code.compute(Kind::B32, "cvt.u32.u16", {value});
  return isSigned(from) == isSigned(to) ? value : wrap(code, to, value);
}

Operands cast(Code& code, const TargetInfo& target, DType from, DType to, const Operands& values, Rounding rounding) {
  if (from == to) return values;
  Operands results;
  while (results.size() < values.size()) {
    const size_t i = results.size();
    Operands done;
    if (i + 1 < values.size()) done = castPair(code, target, from, to, {values[i], values[i + 1]}, rounding);
    if (done.empty()) done = {Converter(code, target, rounding).convert(from, to, values[i])};
    results.insert(results.end(), done.begin(), done.end());
  }
  return results;
}

}  // namespace despina::gpu
