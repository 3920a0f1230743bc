#include "cpu/machine/arithmetic.h"

#include <array>

#include "cpu/machine/convert.h"
#include "ir/cases.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

using ir::OpKind;

/// Never traps: the divisors that could, 0 and -1, are replaced by 1.
Reg divideIntegers(Code& code, OpKind kind, bool isSigned, const Reg& a, const Reg& b) {
  const bool wantsQuotient = kind == OpKind::Div;
  const std::string instruction = format("{}{}", isSigned ? 's' : 'u', wantsQuotient ? "div" : "rem");
  if (b.known > 0) return code.binary(instruction, a, b);
  const Reg isMinusOne = isSigned ? code.equal(b, -1) : Reg::boolean(false);
  const Reg divisor = code.select(code.binary("or", code.equal(b, 0), isMinusOne), 1, b);
  Reg result;
  if (bitWidth(a.kind) <= 32 && std::max(a.lanes, b.lanes) > 1) {
    // No vector unit divides integers, but a quotient of doubles truncates to the right one.
    const auto widen = [&](const Reg& value) { return code.convert(isSigned ? "sitofp" : "uitofp", value, Kind::F64); };
    const Reg quotient =
        code.convert(isSigned ? "fptosi" : "fptoui", code.binary("fdiv", widen(a), widen(divisor)), a.kind);
    result = wantsQuotient ? quotient : code.binary("sub", a, code.binary("mul", quotient, divisor));
  } else {
    result = code.binary(instruction, a, divisor);
  }
  return wantsQuotient ? code.select(isMinusOne, code.binary("sub", 0, a), result) : result;
}

Reg multiplyHigh(Code& code, bool isSigned, const Reg& a, const Reg& b) {
  const int width = bitWidth(a.kind);
  const Kind wide = integerKind(std::max(2 * width, 8));
  const Reg product = code.binary("mul", code.convert(isSigned ? "sext" : "zext", a, wide),
                                  code.convert(isSigned ? "sext" : "zext", b, wide));
  return code.convert("trunc", code.binary("lshr", product, width), a.kind);
}

Reg shift(Code& code, std::string_view instruction, const Reg& value, const Reg& count) {
  const int last = bitWidth(value.kind) - 1;
  if (count.known >= 0 && count.known <= last) return code.binary(instruction, value, count);
  if (instruction == "ashr") return code.binary(instruction, value, code.intrinsic("umin", {count, last}));
  return code.select(code.compare("icmp ule", count, last), code.binary(instruction, value, count), 0);
}

Reg onIntegers(Code& code, OpKind kind, bool isSigned, const Reg& a, const Reg& b) {
  switch (kind) {
    case OpKind::Add: return code.binary("add", a, b);
    case OpKind::Sub: return code.binary("sub", a, b);
    case OpKind::Mul: return code.binary("mul", a, b);
    case OpKind::Div:
    case OpKind::Rem: return divideIntegers(code, kind, isSigned, a, b);
    case OpKind::MulHigh: return multiplyHigh(code, isSigned, a, b);
    case OpKind::Min: return code.intrinsic(isSigned ? "smin" : "umin", {a, b});
    case OpKind::Max: return code.intrinsic(isSigned ? "smax" : "umax", {a, b});
    case OpKind::And: return code.binary("and", a, b);
    case OpKind::Or: return code.binary("or", a, b);
    case OpKind::Xor: return code.binary("xor", a, b);
    case OpKind::Shl: return shift(code, "shl", a, b);
    case OpKind::Shr: return shift(code, isSigned ? "ashr" : "lshr", a, b);
    case OpKind::Neg: return code.binary("sub", 0, a);
    case OpKind::Abs: return isSigned ? code.intrinsic("smax", {a, code.binary("sub", 0, a)}) : a;
    case OpKind::Fma:
    case OpKind::Round:
    case OpKind::Sqrt:
    case DESPINA_ALL_BUT(Arithmetic): break;
  }
  internalError("not an operation on integers");
}

/// x * 2^n, where x is near 1 or zero, and n is a whole number not above 250.
Reg scaleByPowerOfTwo(Code& code, Reg x, Reg n) {
  const Target& target = code.module.target;
  const int lanes = std::max(x.lanes, n.lanes);
  if (!target.scaleIntrinsic.empty() && lanes >= target.lanes()) {
    constexpr int kCurrentRounding = 4;
    x = code.spread(x, lanes);
    n = code.spread(n, lanes);
    Regs parts;
    for (int first = 0; first < lanes; first += target.lanes()) {
      const Reg part = code.slice(x, first, target.lanes());
      parts.push_back(
          code.call(target.scaleIntrinsic, Kind::F32, part.lanes,
                    {part, code.slice(n, first, part.lanes), part, Reg::integer(integerKind(part.lanes), -1),
                     Reg::integer(Kind::I32, kCurrentRounding)}));
    }
    return code.concatenate(parts);
  }
  // In two steps, since 2^n itself may not be a normal number.
  const Reg whole =
      code.convert("fptosi", code.select(code.compare("fcmp ogt", n, f32(-250)), n, f32(-250)), Kind::I32);
  const Reg half = code.binary("ashr", whole, 1);
  const auto power = [&](const Reg& exponent) {
    return code.bitcast(code.binary("shl", code.add(exponent, 127), 23), Kind::F32);
  };
  return code.binary("fmul", code.binary("fmul", x, power(half)), power(code.subtract(whole, half)));
}

Reg extreme(Code& code, OpKind kind, const Reg& a, const Reg& b, bool propagatesNan) {
  if (!propagatesNan && code.module.target.extremesIgnoreEveryNan)
    return code.intrinsic(kind == OpKind::Min ? "minnum" : "maxnum", {a, b});
  // A comparison with NaN is false. LLVM drops the test of `a` if that is a constant.
  const char* beats = kind == OpKind::Min ? "fcmp olt" : "fcmp ogt";
  if (!propagatesNan) {
    const Reg isBetter = code.compare(beats, b, a);
    return code.select(code.binary("or", isBetter, code.compare("fcmp uno", a, a)), b, a);
  }
  const Reg picked = code.select(code.compare(beats, a, b), a, b);
  return code.select(code.compare("fcmp uno", a, a), a, picked);
}

/// `frem` calls libm for each lane. That is needed only where a quotient is too large to be a whole float32 exactly.
Reg floatRemainder(Code& code, const Reg& a, const Reg& b) {
  if (a.kind != Kind::F32 || std::max(a.lanes, b.lanes) == 1) return code.binary("frem", a, b);
  const Reg dividend = code.intrinsic("fabs", {a});
  const Reg divisor = code.intrinsic("fabs", {b});
  const Reg quotient = code.intrinsic("trunc", {code.binary("fdiv", dividend, divisor)});
  // Rounding can make the quotient one too large. Either way this difference is exact.
  const Reg rest = code.intrinsic("fma", {code.binary("fsub", f32(0), quotient), divisor, dividend});
  const Reg size = code.select(code.compare("fcmp olt", rest, f32(0)), code.binary("fadd", rest, divisor), rest);
  const Reg isKept = code.compare("fcmp olt", dividend, divisor);  // even by an infinite divisor
  const Variable result = code.variable(code.select(isKept, a, code.intrinsic("copysign", {size, a})));
  code.when(code.any(code.compare("fcmp oge", quotient, f32(0x1p24))),
            [&] { code.set(result, code.binary("frem", a, b)); });
  return code.get(result);
}

Reg onFloats(Code& code, OpKind kind, const Regs& operands, ir::ArithmeticAttributes attributes, bool mayContract) {
  constexpr std::array kRoundings = {"roundeven", "trunc", "floor", "ceil"};
  const Reg& a = operands.front();
  const Reg& b = operands.back();
  switch (kind) {
    case OpKind::Add: return code.binary(mayContract ? "fadd contract" : "fadd", a, b);
    case OpKind::Sub: return code.binary(mayContract ? "fsub contract" : "fsub", a, b);
    case OpKind::Mul: return code.binary(mayContract ? "fmul contract" : "fmul", a, b);
    case OpKind::Div: return code.binary("fdiv", a, b);
    case OpKind::Rem: return floatRemainder(code, a, b);
    case OpKind::Min:
    case OpKind::Max:
      return b.name.starts_with('%') ? extreme(code, kind, a, b, attributes.propagateNan)
                                     : extreme(code, kind, b, a, attributes.propagateNan);
    case OpKind::Neg: return code.emit(a.kind, a.lanes, "fneg " + a.typed());
    case OpKind::Abs: return code.intrinsic("fabs", operands);
    case OpKind::Fma: return code.intrinsic("fma", operands);
    case OpKind::Round: return code.intrinsic(kRoundings[static_cast<size_t>(attributes.rounding)], operands);
    case OpKind::Sqrt: return code.intrinsic("sqrt", operands);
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

DType workingType(DType type) { return isFloat(type) && type != DType::F64 ? DType::F32 : type; }

Reg comparison(Code& code, OpKind kind, DType type, const Reg& a, const Reg& b) {
  constexpr std::array kOnFloats = {"fcmp oeq", "fcmp une", "fcmp olt", "fcmp ole"};
  constexpr std::array kOnSigned = {"icmp eq", "icmp ne", "icmp slt", "icmp sle"};
  constexpr std::array kOnUnsigned = {"icmp eq", "icmp ne", "icmp ult", "icmp ule"};
  const auto& tests = isFloat(type) ? kOnFloats : isSigned(type) ? kOnSigned : kOnUnsigned;
  return code.compare(tests[static_cast<size_t>(kind) - static_cast<size_t>(OpKind::Eq)],
                      cast(code, a, type, workingType(type)), cast(code, b, type, workingType(type)));
}

Reg offset(Code& code, const Reg& pointer, const Reg& index, DType indexType, int scale) {
  // LLVM extends an i32 index by its sign itself, and can then gather with 32-bit offsets.
  const Reg count = indexType == DType::I32 ? index : code.resize(index, Kind::I64, isSigned(indexType));
  return scale > 0 ? code.advance(pointer, count, scale)
                   : code.advance(pointer, code.multiply(code.resize(count, Kind::I64, true), scale));
}

}  // namespace

Reg arithmetic(Code& code, OpKind kind, DType type, Regs operands, ir::ArithmeticAttributes attributes,
               bool mayContract) {
  if (isInteger(type)) return onIntegers(code, kind, isSigned(type), operands.front(), operands.back());
  const DType working = workingType(type);
  if (working == type) return onFloats(code, kind, operands, attributes, mayContract);
  for (Reg& operand : operands) operand = cast(code, operand, type, working);
  return cast(code, onFloats(code, kind, operands, attributes, false), working, type);
}

Reg compute(Code& code, const ir::Function& fn, const ir::Op& op, const Regs& operands) {
  const DType first = fn.dtype(op.operands[0]);
  const DType result = fn.dtype(op.result());
  switch (op.kind) {
    case DESPINA_FAMILY(Arithmetic):
      return arithmetic(code, op.kind, result, operands, op.arithmetic(), fn.allowsContraction);
    case OpKind::Eq:
    case OpKind::Ne:
    case OpKind::Lt:
    case OpKind::Le: return comparison(code, op.kind, first, operands[0], operands[1]);
    case OpKind::Select: return code.select(operands[0], operands[1], operands[2]);
    case OpKind::Cast: return cast(code, operands[0], first, result, op.cast().rounding);
    case OpKind::Bitcast: return code.bitcast(operands[0], registerKind(result));
    case OpKind::Offset: return offset(code, operands[0], operands[1], fn.dtype(op.operands[1]), op.scale());
    case OpKind::Hint: return operands[0];
    case OpKind::Math:
    case DESPINA_NOT_ELEMENTWISE: break;
  }
  internalError("not a simple operation on elements");
}

bool isInlined(const ir::Function& fn, const ir::Op& op) {
  const std::string& name = op.math().text;
  const auto kindOf = [&](ir::ValueId value) { return registerKind(fn.dtype(value)); };
  const Kind first = kindOf(op.operands[0]);
  if (name == "ldexp") return op.math().approximate && first == Kind::F32 && kindOf(op.operands.back()) == first;
  if (op.operands.size() != 1) return false;
  if (name == "popc") return isInteger(fn.dtype(op.operands[0]));
  return isFloat(first) && first == kindOf(op.result()) && (name == "rcp" || name == "rsqrt" || name == "round");
}

std::optional<Reg> inlineMath(Code& code, const ir::Function& fn, const ir::Op& op, const Regs& operands) {
  if (!isInlined(fn, op)) return std::nullopt;
  const std::string& name = op.math().text;
  const Reg& x = operands[0];
  if (name == "ldexp") return scaleByPowerOfTwo(code, x, operands.back());
  if (name == "popc") return code.resize(code.intrinsic("ctpop", {x}), registerKind(fn.dtype(op.result())), false);
  if (name == "round") return code.intrinsic("round", {x});
  return code.binary("fdiv", Reg::real(x.kind, 1), name == "rcp" ? x : code.intrinsic("sqrt", {x}));
}

}  // namespace despina::cpu
