#include "gpu/thread/sine.h"

#include <array>
#include <cmath>
#include <numbers>

#include "gpu/thread/cast.h"

namespace despina::gpu {
namespace {

/// Pi as the sum of three floats, which is exact enough for angles up to `kLargestPlainAngle`.
constexpr std::array kPi = {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49};
constexpr double kLargestPlainAngle = 0x1p16;
/// The binary digits of 1 / pi, 32 at a time, after a word for the digits before the point.
constexpr std::array<uint32_t, 8> kInversePi = {0,          0x517CC1B7, 0x27220A94, 0xFE13ABE8,
                                                0xFA9A6EE0, 0x6DB14ACC, 0x9E21C820, 0xFF28B1D5};
/// The sine of r is r + r^3 * P(r^2), from -pi/2 to pi/2.
constexpr std::array kPolynomial = {-0.1666666, 0.008333069, -0.00019809778, 2.6061032e-06};

/// An angle as a whole number of half turns and the rest. The cosine is the sine a quarter of a turn further on.
struct Reduced {
  /// Only the lowest bit counts.
  Operand halfTurns;
  Operand rest;
};

class Sine {
 public:
  Sine(Code& code, bool isCosine) : code_(code), isCosine_(isCosine) {}

  Operands run(const Operands& angles) {
    std::vector<Reduced> reduced;
    Operand largest = number(0);
    for (const Operand angle : angles) {
      const Reduced plain = reducePlainly(angle);
      reduced.push_back({code_.variable(plain.halfTurns), code_.variable(plain.rest)});
      largest = compute(Alu::Max, {largest, compute(Alu::Abs, {angle})});
    }
    code_.rarely(isHuge(largest), [&] { reduceHugeAngles(angles, reduced); }, false);
    Operands results;
    for (const Reduced& angle : reduced) results.push_back(evaluate(angle));
    return results;
  }

 private:
  Operand number(double value) { return floatConstant(code_, DType::F32, value); }

  Operand compute(Alu alu, Operands operands) { return code_.apply(alu, DType::F32, std::move(operands)); }

  Operand isHuge(Operand size) {
    return code_.compare(Relation::Greater, DType::F32, size, number(kLargestPlainAngle));
  }

  /// One loop serves all the angles, which rotate through the first's registers. A copy for each would be most of the
  /// kernel, and of the assembler's time.
  void reduceHugeAngles(const Operands& angles, const std::vector<Reduced>& reduced) {
    for (size_t i = 0; i < angles.size(); ++i)
      code_.assign(reduced[i].rest, angles[i], isHuge(compute(Alu::Abs, {angles[i]})));
    const Operand left = code_.variable(imm(static_cast<int64_t>(angles.size())));
    const auto reduceFirst = [&] {
      code_.append({inst::KeepRolled{}});
      const Reduced first{code_.variable(reduced[0].halfTurns), code_.variable(reduced[0].rest)};
      const Operand isNeeded = isHuge(compute(Alu::Abs, {first.rest}));
      const Reduced exact = reduceExactly(first.rest);
      const Reduced done{code_.select(isNeeded, exact.halfTurns, first.halfTurns),
                         code_.select(isNeeded, exact.rest, first.rest)};
      for (size_t i = 0; i < reduced.size(); ++i) {
        const Reduced& next = i + 1 < reduced.size() ? reduced[i + 1] : done;
        code_.assign(reduced[i].halfTurns, next.halfTurns);
        code_.assign(reduced[i].rest, next.rest);
      }
      code_.assign(left, code_.sub(left, imm(1)));
      return code_.less(imm(0), left);
    };
    code_.repeat(reduceFirst, false);
  }

  /// Cody and Waite's reduction. Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits.
  Reduced reducePlainly(Operand angle) {
    constexpr double kRounder = 0x1.8p23;
    const Operand perRadian = number(std::numbers::inv_pi);
    const Operand rounded =
        isCosine_ ? compute(Alu::Add, {compute(Alu::Fma, {angle, perRadian, number(0.5)}), number(kRounder)})
                  : compute(Alu::Fma, {angle, perRadian, number(kRounder)});
    Operand multiple = compute(Alu::Add, {rounded, number(-kRounder)});
    if (isCosine_) multiple = compute(Alu::Add, {multiple, number(-0.5)});
    Operand rest = angle;
    for (const double part : kPi) rest = compute(Alu::Fma, {multiple, number(-part), rest});
    return {rounded, rest};
  }

  /// Payne and Hanek's. The angle is an integer of 24 bits times a power of two, which says what digits of 1 / pi
  /// matter: earlier ones add whole turns, and later ones too little.
  Reduced reduceExactly(Operand angle) {
    const Operand significand = code_.bitOr(code_.bitAnd(angle, imm(0x7FFFFF)), imm(0x800000));
    const Operand firstDigit = code_.sub(code_.bitAnd(code_.shift(angle, -23), imm(0xFF)), imm(127 + 23 + 1 - 32));
    const auto word = [&](int offset) {
      Operand chosen = imm(kInversePi[offset]);
      for (int i = 1; i + offset < kInversePi.size() && i <= 4; ++i)
        chosen = code_.select(code_.less(firstDigit, imm(32 * i)), chosen, imm(kInversePi[i + offset]));
      return code_.inRegister(chosen);
    };
    const auto product = [&](int offset) {
      const Operand digits = code_.apply(Alu::FunnelLeft, DType::U32, {word(offset + 1), word(offset), firstDigit});
      return code_.compute(Kind::B64, inst::Arithmetic{Alu::MulWide, DType::U32}, {significand, digits});
    };
    // In units of 2^-63 half turns, modulo a whole turn.
    Operand turns = code_.add(code_.add(code_.shift(product(0), 32), product(1)), code_.shift(product(2), -32));
    turns = code_.select(code_.less(angle, imm(0)), code_.sub(imm64(0), turns), turns);
    constexpr int64_t kQuarterTurn = int64_t{1} << 62;
    if (isCosine_) turns = code_.add(turns, imm64(kQuarterTurn));
    const Operand fraction = code_.compute(Kind::B64, inst::Convert{DType::F64, DType::I64}, {code_.shift(turns, 1)});
    const Operand radians =
        code_.apply(Alu::Mul, DType::F64, {fraction, floatConstant(code_, DType::F64, std::numbers::pi * 0x1p-64)});
    // An infinite angle times zero is NaN.
    return {code_.narrow(code_.shift(code_.add(turns, imm64(kQuarterTurn)), -63)),
            compute(Alu::Fma,
                    {angle, number(0), code_.compute(Kind::B32, inst::Convert{DType::F32, DType::F64}, {radians})})};
  }

  Operand evaluate(const Reduced& angle) {
    const Operand square = compute(Alu::Mul, {angle.rest, angle.rest});
    Operand sum = number(kPolynomial.back());
    for (size_t i = kPolynomial.size() - 1; i-- > 0;) sum = compute(Alu::Fma, {sum, square, number(kPolynomial[i])});
    const Operand sine = compute(Alu::Fma, {compute(Alu::Mul, {angle.rest, square}), sum, angle.rest});
    return code_.bitXor(sine, code_.shift(angle.halfTurns, 31));
  }

  Code& code_;
  bool isCosine_;
};

}  // namespace

Operands sines(Code& code, const Operands& angles) {
  Operands results = Sine(code, false).run(angles);
  // The reduction loses the sign of a zero.
  for (size_t i = 0; i < angles.size(); ++i) {
    const Operand isZero = code.compare(Relation::Equal, DType::F32, angles[i], floatConstant(code, DType::F32, 0));
    results[i] = code.select(isZero, angles[i], results[i]);
  }
  return results;
}

Operands cosines(Code& code, const Operands& angles) { return Sine(code, true).run(angles); }

}  // namespace despina::gpu
