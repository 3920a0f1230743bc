#include "gpu/thread/cast.h"

#include <cmath>

#include "analysis/range.h"
#include "gpu/thread/pack.h"
#include "gpu/thread/rounding.h"
#include "ir/element.h"

namespace despina::gpu {

using ir::Rounding;

namespace {

/// Converts one element at a time. What has no instruction of its own goes by way of fp32.
class Converter {
 public:
  Converter(Module& module, Rounding rounding) : module_(module), code_(module.code), rounding_(rounding) {}

  Operand convert(DType from, DType to, Operand value) {
    if (from == to) return value;
    if (from == DType::I1) {
      const auto number = [&](int n) { return isFloat(to) ? floatConstant(code_, to, n) : constant(code_, to, n); };
      return code_.select(value, number(1), number(0));
    }
    if (isInteger(from)) return isInteger(to) ? betweenIntegers(from, to, value) : fromInteger(from, to, value);
    if (bitWidth(from) < 32) return convert(DType::F32, to, toFloat32(from, value));
    if (isInteger(to)) return toInteger(from, to, value);
    if (to == DType::F64) return code_.compute(Kind::B64, inst::Convert{to, from}, {value});
    if (to == DType::F32) return convertRounding(module_, to, from, value, rounding_);
    if (from == DType::F64) value = roundToOdd(module_, from, value);
    if (ir::isFloat8(to)) return toFp8(to, value);
    if (to == DType::BF16 && !module_.target.hasAmpereArithmetic) return toBf16(code_.inRegister(value));
    return convertRounding(module_, to, DType::F32, value, rounding_);
  }

 private:
  Operand plainly(DType to, DType from, Operand value) {
    return code_.compute(kindOf(to), inst::Convert{registerType(to), registerType(from)}, {code_.inRegister(value)});
  }

  Operand float32(double value) { return floatConstant(code_, DType::F32, value); }

  Operand betweenIntegers(DType from, DType to, Operand value) {
    if (to == DType::I1) return code_.invert(code_.equal(value, immediate(value.kind, 0)));
    if (bitWidth(to) == 64) return bitWidth(from) == 64 ? value : code_.widen(value, isSigned(from));
    value = code_.narrow(value);
    return analysis::Range::of(from).fits(to) ? value : wrap(code_, to, value);
  }

  Operand fromInteger(DType from, DType to, Operand value) {
    if (bitWidth(to) >= 32 || to == DType::F16) return convertRounding(module_, to, from, value, rounding_);
    return convert(DType::F32, to,
                   bitWidth(from) <= 16 ? plainly(DType::F32, from, value) : roundToOdd(module_, from, value));
  }

  Operand toInteger(DType from, DType to, Operand value) {
    const Operand zero = floatConstant(code_, from, 0);
    if (to == DType::I1) return code_.compare(Relation::UnorderedOrNotEqual, from, value, zero);
    Operand result = plainly(to, from, value);
    if (bitWidth(to) == 64 || from == DType::F64) {
      const Operand isNan = code_.compare(Relation::Unordered, from, value, value);
      result = code_.select(isNan, immediate(result.kind, 0), result);
    }
    if (bitWidth(to) >= 32) return result;
    const analysis::Range range = analysis::Range::of(to);
    if (!isSigned(to)) return code_.apply(Alu::Min, DType::U32, {result, imm(range.high)});
    return code_.min(code_.max(result, imm(range.low)), imm(range.high));
  }

  Operand toFloat32(DType from, Operand value) {
    if (from == DType::F16 || isFnuz(from)) return plainly(DType::F32, from, value);
    if (from == DType::BF16) {
      if (const Code::Origin origin = code_.origin(value); origin.partCount == 2) {
        return origin.part == 0 ? code_.shift(origin.whole, 16) : code_.bitAnd(origin.whole, imm(0xFFFF0000));
      }
      return code_.shift(code_.resize(Kind::B32, value), 16);
    }
    const auto fromHalfBits = [&](Operand bits) {
      return toFloat32(DType::F16, code_.resize(Kind::B16, code_.inRegister(bits)));
    };
    if (from == DType::F8E5M2) return fromHalfBits(code_.shift(value, 8));
    // Laid into an fp16, an e4m3 number reads 2^8 too small.
    const Operand magnitude = code_.bitAnd(value, imm(0x7F));
    const Operand bits = code_.bitOr(code_.shift(code_.bitAnd(value, imm(0x80)), 8), code_.shift(magnitude, 7));
    const Operand scaled = code_.apply(Alu::Mul, DType::F32, {fromHalfBits(bits), float32(256)});
    return code_.select(code_.equal(magnitude, imm(0x7F)), float32(NAN), scaled);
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
    const Operand isNan = code_.compare(Relation::Unordered, DType::F32, value, value);
    const Operand word = code_.select(isNan, imm(0x7FFF0000), code_.add(value, carry));
    return unpack(code_, DType::BF16, {&word, 1}, 2)[1];
  }

  Operand toFp8(DType to, Operand value) {
    if (rounding_ != Rounding::NearestEven && !module_.target.hasDirectedRounding) return toFp8BySteps(to, value);
    if (isFnuz(to)) return plainly(to, DType::F32, value);
    const bool isE4 = to == DType::F8E4M3;
    const int dropped = isE4 ? 20 : 21;  // of fp32's 23 mantissa bits
    const int bias = isE4 ? 7 : 15;
    const Operand sign = code_.bitAnd(value, imm(0x80000000));
    const Operand magnitude = code_.bitAnd(value, imm(0x7FFFFFFF));
    const Operand limited = code_.min(magnitude, float32(isE4 ? 448 : 57344));
    // Adding a power of two whose last place is the fp8 number's rounds there, and leaves the units in the low bits.
    const Operand exponent = code_.max(code_.shift(limited, -23), imm(128 - bias));
    const Operand anchor = code_.shift(code_.add(exponent, imm(dropped)), 23);
    const Operand sum = code_.compute(Kind::B32, inst::Arithmetic{Alu::Add, DType::F32, rounding_},
                                      {code_.bitOr(limited, sign), code_.bitOr(anchor, sign)});
    const Operand bits =
        code_.add(code_.shift(code_.sub(exponent, imm(128 - bias)), 23 - dropped), code_.bitAnd(sum, imm(0xFF)));
    return code_.select(code_.less(imm(0x7F800000), magnitude), imm(0x7F), code_.bitOr(bits, code_.shift(sign, -24)));
  }

  Operand toFp8BySteps(DType to, Operand value) {
    constexpr int kSign = 0x80;
    const Operand nearest = Converter(module_, Rounding::NearestEven).toFp8(to, value);
    const Operand widened = toFloat32(to, nearest);
    // It saturates, so nothing may step beyond the largest number.
    const Operand largest = float32(ir::decodeFloat(to, ir::FloatFormat::of(to).largestFinite));
    const Operand isBeyond =
        code_.compare(Relation::Greater, DType::F32, code_.apply(Alu::Abs, DType::F32, {value}), largest);
    const Operand withSign = code_.bitOr(nearest, code_.bitAnd(code_.shift(value, -24), imm(kSign)));
    Operand stepped = roundAgain(code_, isFnuz(to) ? withSign : nearest, DType::F32, widened, value, rounding_);
    if (isFnuz(to)) {
      // What would be a negative zero is NaN.
      const Operand isNumber = code_.compare(Relation::Ordered, DType::F32, value, value);
      stepped = code_.select(code_.bitAnd(isNumber, code_.equal(stepped, imm(kSign))), imm(0), stepped);
    }
    return code_.select(isBeyond, nearest, stepped);
  }

  Module& module_;
  Code& code_;
  Rounding rounding_;
};

}  // namespace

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
  return code.apply(Alu::ExtractBits, DType::I32, {value, imm(0), imm(bitWidth(type))});
}

Operand bitcast(Code& code, DType from, DType to, Operand value) {
  if (isFloat(to)) value = code.inRegister(value);
  if (kindOf(to) == Kind::B16) return kindOf(from) == Kind::B16 ? value : code.resize(Kind::B16, value);
  if (kindOf(from) == Kind::B16) value = code.resize(Kind::B32, value);
  return isSigned(from) == isSigned(to) ? value : wrap(code, to, value);
}

Operands cast(Module& module, DType from, DType to, const Operands& values, Rounding rounding) {
  if (from == to) return values;
  Operands results;
  while (results.size() < values.size()) {
    const size_t i = results.size();
    Operands done;
    if (i + 1 < values.size()) done = module.castPair(from, to, {values[i], values[i + 1]}, rounding);
    if (done.empty()) done = {Converter(module, rounding).convert(from, to, values[i])};
    results.insert(results.end(), done.begin(), done.end());
  }
  return results;
}

}  // namespace despina::gpu
