#include "gpu/thread/division.h"

#include <bit>

namespace despina::gpu {
namespace {

class Divider {
 public:
  Divider(Code& code, Kind kind) : code_(code), kind_(kind), bits_(kind == Kind::B64 ? 64 : 32) {}

  Operand unsignedQuotient(Operand dividend, Operand divisor) {
    if (isPowerOfTwo(divisor)) return code_.shift(dividend, -std::countr_zero<uint64_t>(divisor.value));
    return bits_ == 32 ? byReciprocal(dividend, divisor) : bypassing64(dividend, divisor, false);
  }

  Operand signedQuotient(Operand dividend, Operand divisor) {
    if (isPowerOfTwo(divisor)) {
      const Operand bias = code_.bitAnd(shiftSigned(dividend, bits_ - 1), number(divisor.value - 1));
      return shiftSigned(code_.add(dividend, bias), std::countr_zero<uint64_t>(divisor.value));
    }
    const bool isConstant = divisor.isImmediate && divisor.value > 0;
    if (!isConstant && bits_ == 64) return bypassing64(dividend, divisor, true);
    const Operand size = isConstant ? byMultiplier(magnitude(dividend), divisor.value)
                                    : byReciprocal(magnitude(dividend), magnitude(divisor));
    const Operand isNegative = code_.less(isConstant ? dividend : code_.bitXor(dividend, divisor), number(0));
    return code_.select(isNegative, code_.sub(number(0), size), size);
  }

 private:
  static bool isPowerOfTwo(Operand divisor) {
    return divisor.isImmediate && divisor.value > 0 && std::has_single_bit<uint64_t>(divisor.value);
  }

  Operand number(int64_t value) const { return immediate(kind_, value); }
  Operand shiftSigned(Operand value, int count) {
    return code_.apply(Alu::Shr, integerType(kind_, true), {value, imm(count)});
  }
  Operand highProduct(Operand a, Operand b) { return code_.apply(Alu::MulHigh, integerType(kind_, false), {a, b}); }

  Operand magnitude(Operand value) {
    Operand size;
    code_.floatOut([&] { size = code_.apply(Alu::Abs, integerType(kind_, true), {code_.inRegister(value)}); });
    return size;
  }

  /// Granlund and Montgomery's, for the magnitude of a signed dividend.
  Operand byMultiplier(Operand dividend, uint64_t divisor) {
    const int length = std::bit_width(divisor - 1);
    const auto multiplier = static_cast<int64_t>((__uint128_t{1} << (bits_ - 1 + length)) / divisor + 1);
    return code_.shift(highProduct(dividend, number(multiplier)), 1 - length);
  }

  /// The reciprocal, rounded down, serves a whole tile or loop, and gives a quotient that is at most one too small.
  Operand byReciprocal(Operand dividend, Operand divisor) {
    Operand reciprocal;
    code_.floatOut([&] {
      reciprocal = divisor.isImmediate ? imm(UINT32_MAX / static_cast<uint32_t>(divisor.value))
                                       : code_.apply(Alu::Div, DType::U32, {imm(UINT32_MAX), divisor});
    });
    const Operand guess = highProduct(dividend, reciprocal);
    const Operand rest = code_.sub(dividend, code_.mul(guess, divisor));
    return code_.select(code_.compare(Relation::Less, DType::U32, rest, divisor), guess, code_.add(guess, imm(1)));
  }

  /// Most such numbers are indices that would have fitted in 32 bits.
  Operand bypassing64(Operand dividend, Operand divisor, bool isSigned) {
    divisor = code_.inRegister(divisor);
    const Operand low = Divider(code_, Kind::B32).byReciprocal(code_.narrow(dividend), code_.narrow(divisor));
    const Operand quotient = code_.variable(code_.widen(low, false));
    const Operand isWide = code_.less(imm64(0), code_.shift(code_.bitOr(dividend, divisor), -32));
    const auto divideWhole = [&] {
      code_.append({inst::Arithmetic{Alu::Div, integerType(kind_, isSigned)}, {quotient}, {dividend, divisor}});
    };
    code_.rarely(isWide, divideWhole, false);
    return code_.copy(quotient);
  }

  Code& code_;
  Kind kind_;
  int bits_;
};

}  // namespace

Division divide(Code& code, Operand dividend, Operand divisor, bool isSigned) {
  // Any value will do, and the assembler refuses a literal zero.
  if (divisor.is(0)) return {dividend, dividend};
  dividend = code.inRegister(dividend);
  Divider divider(code, dividend.kind);
  const Operand quotient =
      isSigned ? divider.signedQuotient(dividend, divisor) : divider.unsignedQuotient(dividend, divisor);
  const bool masks =
      !isSigned && divisor.isImmediate && divisor.value > 0 && std::has_single_bit<uint64_t>(divisor.value);
  return {quotient, masks ? code.bitAnd(dividend, immediate(divisor.kind, divisor.value - 1))
                          : code.sub(dividend, code.mul(quotient, divisor))};
}

}  // namespace despina::gpu
