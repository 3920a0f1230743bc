#include "gpu/thread/rounding.h"

#include "gpu/thread/cast.h"
#include "ir/narrow_float.h"

namespace despina::gpu {

using ir::Rounding;

namespace {

Operand roundsOutward(Code& code, Operand isNegative, Rounding rounding) {
  if (rounding == Rounding::TowardZero) return truth(false);
  return rounding == Rounding::Down ? isNegative : code.invert(isNegative);
}

/// The next float away from zero where `grows` holds, and the next toward it where `shrinks` does.
Operand stepMagnitude(Code& code, Operand bits, Operand grows, Operand shrinks) {
  const Operand step = code.select(grows, imm(1), code.select(shrinks, imm(-1), imm(0)));
  if (bits.kind != Kind::B16) return code.add(bits, bits.kind == Kind::B64 ? code.widen(step) : step);
  return code.resize(Kind::B16, code.add(code.resize(Kind::B32, bits), step));
}

/// To fp32 or fp64. With the bits cleared that do not fit, the conversion is exact.
Operand fromIntegerBySteps(Code& code, DType to, DType from, Operand value, Rounding rounding) {
  const DType bits = integerType(value.kind, false);
  const Operand zero = immediate(value.kind, 0);
  const Operand isNegative = isSigned(from) ? code.less(value, zero) : truth(false);
  const Operand magnitude = code.select(isNegative, code.sub(zero, value), value);
  const Operand leadingZeros = code.compute(Kind::B32, inst::Arithmetic{Alu::LeadingZeros, bits}, {magnitude});
  const int spare = bitWidth(bits) - ir::FloatFormat::of(to).mantissaBits - 1;
  const Operand lost = code.max(code.sub(imm(spare), leadingZeros), imm(0));
  const Operand kept = code.apply(Alu::Shl, bits, {code.apply(Alu::Shr, bits, {magnitude, lost}), lost});
  const Operand grows =
      code.bitAnd(roundsOutward(code, isNegative, rounding), code.invert(code.equal(kept, magnitude)));
  const Operand size =
      stepMagnitude(code, code.compute(kindOf(to), inst::Convert{to, bits}, {kept}), grows, truth(false));
  return code.select(isNegative, code.apply(Alu::Neg, to, {size}), size);
}

}  // namespace

Operand roundAgain(Code& code, Operand nearest, DType type, Operand widened, Operand exact, Rounding rounding) {
  const Operand outward = roundsOutward(code, code.less(exact, immediate(exact.kind, 0)), rounding);
  const Operand size = code.apply(Alu::Abs, type, {widened});
  const Operand exactSize = code.apply(Alu::Abs, type, {exact});
  return stepMagnitude(code, nearest, code.bitAnd(outward, code.compare(Relation::Less, type, size, exactSize)),
                       code.bitAnd(code.invert(outward), code.compare(Relation::Greater, type, size, exactSize)));
}

Operand convertRounding(Module& module, DType to, DType from, Operand value, Rounding rounding) {
  Code& code = module.code;
  from = registerType(from);
  value = code.inRegister(value);
  if (rounding == Rounding::NearestEven || module.target.hasDirectedRounding)
    return code.compute(kindOf(to), inst::Convert{to, from, rounding}, {value});
  if (isInteger(from) && bitWidth(to) >= 32) return fromIntegerBySteps(code, to, from, value, rounding);
  // Two roundings in one direction are as good as one.
  if (isInteger(from))
    return convertRounding(module, to, DType::F32, convertRounding(module, DType::F32, from, value, rounding),
                           rounding);
  const Operand nearest = code.compute(kindOf(to), inst::Convert{to, from}, {value});
  return roundAgain(code, nearest, from, code.compute(kindOf(from), inst::Convert{from, to}, {nearest}), value,
                    rounding);
}

Operand divideTowardZero(Module& module, DType type, Operand dividend, Operand divisor) {
  Code& code = module.code;
  if (module.target.hasDirectedRounding)
    return code.compute(kindOf(type), inst::Arithmetic{Alu::Div, type, Rounding::TowardZero}, {dividend, divisor});
  const Operand nearest = code.apply(Alu::Div, type, {dividend, divisor});
  // Even a difference that underflows keeps its sign.
  const Operand rest = code.apply(Alu::Fma, type, {code.apply(Alu::Neg, type, {nearest}), divisor, dividend});
  return stepMagnitude(code, nearest, truth(false), code.less(rest, immediate(rest.kind, 0)));
}

Operand fmaRoundedToOdd(Module& module, const Operands& inputs) {
  Code& code = module.code;
  if (module.target.hasDirectedRounding) {
    const Operand below = code.compute(Kind::B32, inst::Arithmetic{Alu::Fma, DType::F32, Rounding::Down}, inputs);
    const Operand above = code.compute(Kind::B32, inst::Arithmetic{Alu::Fma, DType::F32, Rounding::Up}, inputs);
    return code.select(code.equal(code.bitAnd(below, imm(1)), imm(1)), below, above);
  }
  // In fp64 the product is exact, and Knuth's two-sum gives what the sum loses.
  const auto wide = [&](Alu alu, Operand a, Operand b) { return code.apply(alu, DType::F64, {a, b}); };
  const Operands in = cast(module, DType::F32, DType::F64, inputs);
  const Operand product = wide(Alu::Mul, in[0], in[1]);
  const Operand sum = wide(Alu::Add, product, in[2]);
  const Operand share = wide(Alu::Sub, sum, product);
  const Operand lost =
      wide(Alu::Add, wide(Alu::Sub, product, wide(Alu::Sub, sum, share)), wide(Alu::Sub, in[2], share));
  const Operand isInexact = code.compare(Relation::NotEqual, DType::F64, lost, floatConstant(code, DType::F64, 0));
  const Operand overshoots = code.bitAnd(isInexact, code.less(code.bitXor(lost, sum), imm64(0)));
  const Operand odd =
      code.bitOr(stepMagnitude(code, sum, truth(false), overshoots), code.select(isInexact, imm64(1), imm64(0)));
  return roundToOdd(module, DType::F64, odd);
}

Operand roundToOdd(Module& module, DType from, Operand value) {
  Code& code = module.code;
  const Operand cut = convertRounding(module, DType::F32, from, value, Rounding::TowardZero);
  const Operand back = code.compute(kindOf(from), inst::Convert{registerType(from), DType::F32}, {cut});
  return code.select(code.compare(Relation::NotEqual, from, back, value), code.bitOr(cut, imm(1)), cut);
}

}  // namespace despina::gpu
