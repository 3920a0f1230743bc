#include "gpu/amd/arithmetic.h"

#include <array>

#include "ir/element.h"
#include "support/check.h"

namespace despina::gpu::amd {
namespace {

using Values = std::vector<Value>;

Value like(const Value& other, int64_t number) { return {other.type, std::to_string(number)}; }

class IntegerArithmetic {
 public:
  IntegerArithmetic(LlvmText& out, DType type) : out_(out), isSigned_(isSigned(type)), bits_(bitWidth(type)) {}

  Value print(Alu alu, const Values& in) {
    switch (alu) {
      case Alu::Add: return out_.binary("add", in[0], in[1]);
      case Alu::Sub: return out_.binary("sub", in[0], in[1]);
      case Alu::Mul: return out_.binary("mul", in[0], in[1]);
      case Alu::Div: return divide(in[0], in[1]);
      case Alu::Min: return out_.intrinsic(isSigned_ ? "smin" : "umin", in);
      case Alu::Max: return out_.intrinsic(isSigned_ ? "smax" : "umax", in);
      case Alu::Abs: return out_.intrinsic("abs", {in[0], i1(false)});
      case Alu::MulWide: return wholeProduct(in[0], in[1]);
      case Alu::MadWide: return out_.binary("add", wholeProduct(in[0], in[1]), in[2]);
      case Alu::MulHigh: {
        const Value product = wholeProduct(in[0], in[1]);
        return out_.convert("trunc", out_.binary("lshr", product, like(product, bits_)), in[0].type);
      }
      case Alu::And: return out_.binary("and", in[0], in[1]);
      case Alu::Or: return out_.binary("or", in[0], in[1]);
      case Alu::Xor: return out_.binary("xor", in[0], in[1]);
      case Alu::Not: return out_.binary("xor", in[0], like(in[0], -1));
      case Alu::Shl: return shiftLogically("shl", in[0], in[1]);
      case Alu::Shr: return isSigned_ ? shiftArithmetically(in[0], in[1]) : shiftLogically("lshr", in[0], in[1]);
      case Alu::FunnelLeft: return out_.intrinsic("fshl", {in[1], in[0], in[2]});
      case Alu::FunnelRight: return out_.intrinsic("fshr", {in[1], in[0], in[2]});
      case Alu::ExtractBits: return extractBits(in[0], in[1], in[2]);
      case Alu::InsertBits: return insertBits(in[0], in[1], in[2], in[3]);
      case Alu::PopCount: return out_.convert("trunc", out_.intrinsic("ctpop", in), "i32");
      case Alu::LeadingZeros: return out_.convert("trunc", out_.intrinsic("ctlz", {in[0], i1(false)}), "i32");
      case Alu::PermuteBytes:  // which reads its operands in its own way
      case Alu::Neg:
      case DESPINA_FLOAT_ALUS: break;
    }
    internalError("not an operation on integers");
  }

 private:
  Value wholeProduct(const Value& a, const Value& b) {
    const auto widened = [&](const Value& x) {
      return out_.convert(isSigned_ ? "sext" : "zext", x, format("i{}", 2 * bits_));
    };
    return out_.binary("mul", widened(a), widened(b));
  }

  /// LLVM assumes that nothing is divided by zero, nor the lowest number by -1.
  Value divide(const Value& a, const Value& b) {
    if (!isSigned_) return divideByHalves(a, out_.intrinsic("umax", {b, like(b, 1)}));
    const Value isTrivial = out_.compare("icmp ule", out_.binary("add", b, like(b, 1)), like(b, 1));
    const Value quotient = out_.binary("sdiv", a, out_.select(isTrivial, like(b, 1), b));
    return out_.select(isTrivial, out_.binary("sub", like(a, 0), a), quotient);
  }

  /// LLVM 19 takes an unsigned dividend with many leading ones for a small one, so it gets none with any.
  Value divideByHalves(const Value& a, const Value& b) {
    const Value even = out_.binary("shl", out_.binary("udiv", out_.binary("lshr", a, like(a, 1)), b), like(a, 1));
    const Value rest = out_.binary("sub", a, out_.binary("mul", even, b));
    return out_.binary("add", even, out_.convert("zext", out_.compare("icmp uge", rest, b), a.type));
  }

  Value shiftLogically(std::string_view opcode, const Value& value, const Value& count) {
    const Value shifted = out_.binary(opcode, value, out_.convert("zext", count, value.type));
    return out_.select(out_.compare("icmp ult", count, i32(bits_)), shifted, like(value, 0));
  }

  Value shiftArithmetically(const Value& value, const Value& count) {
    return out_.binary("ashr", value,
                       out_.convert("zext", out_.intrinsic("umin", {count, i32(bits_ - 1)}), value.type));
  }

  Value extractBits(const Value& word, const Value& position, const Value& length) {
    const Value spare = out_.binary("sub", i32(32), length);
    return out_.binary(isSigned_ ? "ashr" : "lshr", out_.binary("shl", word, out_.binary("sub", spare, position)),
                       spare);
  }

  Value insertBits(const Value& field, const Value& word, const Value& position, const Value& length) {
    const Value mask = out_.binary("shl", out_.binary("lshr", i32(-1), out_.binary("sub", i32(32), length)), position);
    const Value changes = out_.binary("xor", out_.binary("shl", field, position), word);
    return out_.binary("xor", word, out_.binary("and", changes, mask));
  }

  LlvmText& out_;
  bool isSigned_;
  int bits_;
};

/// The hardware has a byte for each of our digits.
Value permuteBytes(LlvmText& out, const Operands& inputs) {
  int32_t selector = 0;
  for (int i = 0; i < 4; ++i) selector |= static_cast<int32_t>(inputs[2].value >> 4 * i & 7) << 8 * i;
  return out.call("i32", "llvm.amdgcn.perm", {out.read(inputs[1]), out.read(inputs[0]), i32(selector)});
}

/// Within 2 ulp. The reciprocal flushes subnormal numbers, so both are first scaled to keep it clear of them. All that
/// concerns the divisor is shared by a row that has the same one.
Value divideApproximately(LlvmText& out, const Value& a, const Value& b) {
  const Value size = out.intrinsic("fabs", {b});
  const Value ifNotHuge = out.select(out.compare("fcmp olt", size, float32(0x1p-126)), float32(0x1p24), float32(1));
  const Value scale = out.select(out.compare("fcmp ogt", size, float32(0x1p126)), float32(0.25), ifNotHuge);
  return out.binary("fmul", out.binary("fmul", a, scale), out.intrinsic("amdgcn.rcp", {out.binary("fmul", b, scale)}));
}

Value floatArithmetic(LlvmText& out, const inst::Arithmetic& op, const Values& in) {
  constexpr std::array kWholeRoundings = {"roundeven", "trunc", "floor", "ceil"};
  DESPINA_CHECK(!op.keepsNan && (op.alu == Alu::Round || op.rounding == ir::Rounding::NearestEven));
  switch (op.alu) {
    case Alu::Add: return out.binary(op.mayContract ? "fadd contract" : "fadd", in[0], in[1]);
    case Alu::Sub: return out.binary(op.mayContract ? "fsub contract" : "fsub", in[0], in[1]);
    case Alu::Mul: return out.binary(op.mayContract ? "fmul contract" : "fmul", in[0], in[1]);
    case Alu::Div: return op.isApproximate ? divideApproximately(out, in[0], in[1]) : out.binary("fdiv", in[0], in[1]);
    case Alu::Fma: return out.intrinsic("fma", in);
    case Alu::Min: return out.intrinsic("minnum", in);
    case Alu::Max: return out.intrinsic("maxnum", in);
    case Alu::Neg: return out.define(in[0].type, "fneg " + in[0].typed());
    case Alu::Abs: return out.intrinsic("fabs", in);
    case Alu::Sqrt: return out.intrinsic(op.isApproximate ? "amdgcn.sqrt" : "sqrt", in);
    case Alu::Round: return out.intrinsic(kWholeRoundings[static_cast<size_t>(op.rounding)], in);
    case Alu::CopySign: return out.intrinsic("copysign", {in[1], in[0]});
    case Alu::Exp2: return out.intrinsic("amdgcn.exp2", in);
    case Alu::Log2: return out.intrinsic("log2", in);  // the same instruction, after scaling a subnormal number
    case Alu::Rsqrt: return out.intrinsic("amdgcn.rsq", in);
    case Alu::Rcp: return out.intrinsic("amdgcn.rcp", in);
    case Alu::Sin:
    case Alu::Cos:
    case Alu::Tanh:
    case DESPINA_INTEGER_ALUS: break;
  }
  internalError("gfx942 has no such operation on floats");
}

/// The instruction gives NaN for what is too large, where a cast saturates.
Value toFloat8(LlvmText& out, DType type, const Values& in) {
  const auto largest = static_cast<float>(ir::decodeFloat(type, ir::FloatFormat::of(type).largestFinite));
  const auto clamped = [&](const Value& x) {
    return out.select(out.compare("fcmp uno", x, x), x,
                      out.intrinsic("amdgcn.fmed3", {x, float32(-largest), float32(largest)}));
  };
  return out.call("i32", format("llvm.amdgcn.cvt.pk.{}.f32", float8Name(type)),
                  {clamped(in[0]), in.size() > 1 ? clamped(in[1]) : float32(0), i32(0), i1(false)});
}

Values readAll(LlvmText& out, const Operands& inputs, const std::string& type) {
  Values values;
  for (const Operand input : inputs) values.push_back(out.read(input, type));
  return values;
}

}  // namespace

std::string_view float8Name(DType type) { return type == DType::F8E4M3Fnuz ? "fp8" : "bf8"; }

Value printArithmetic(LlvmText& out, const inst::Arithmetic& op, const Operands& inputs) {
  if (isFloat(op.type)) return floatArithmetic(out, op, readAll(out, inputs, llvmType(op.type, op.isPair ? 2 : 1)));
  if (op.alu == Alu::PermuteBytes) return permuteBytes(out, inputs);
  Values in;
  for (const Operand input : inputs) in.push_back(out.read(input));
  return IntegerArithmetic(out, op.type).print(op.alu, in);
}

Value printComparison(LlvmText& out, const inst::Compare& op, const Operands& inputs) {
  constexpr std::array kOnFloats = {"", "oeq", "one", "olt", "ole", "ogt", "oge", "ord", "une", "uno"};
  constexpr std::array kOnSigned = {"eq", "eq", "ne", "slt", "sle", "sgt", "sge"};
  constexpr std::array kOnUnsigned = {"eq", "eq", "ne", "ult", "ule", "ugt", "uge"};
  const auto relation = static_cast<size_t>(op.relation);
  const Values in = readAll(out, inputs, isFloat(op.type) ? llvmType(op.type) : llvmType(inputs[0].kind));
  if (isFloat(op.type)) return out.compare(format("fcmp {}", kOnFloats.at(relation)), in[0], in[1]);
  return out.compare(format("icmp {}", (isSigned(op.type) ? kOnSigned : kOnUnsigned).at(relation)), in[0], in[1]);
}

Value printConversion(LlvmText& out, const inst::Convert& op, const Operands& inputs) {
  DESPINA_CHECK(op.rounding == ir::Rounding::NearestEven);
  if (isFnuz(op.from))
    return out.call("float", format("llvm.amdgcn.cvt.f32.{}", float8Name(op.from)), {out.read(inputs[0]), i32(0)});
  const Values in = readAll(out, inputs, llvmType(op.from));
  if (isFnuz(op.to)) return toFloat8(out, op.to, in);
  const std::string to = llvmType(op.to);
  if (isInteger(op.to))
    return out.call(to, format("llvm.fpto{}i.sat.{}.f{}", isSigned(op.to) ? 's' : 'u', to, bitWidth(op.from)), in);
  if (isInteger(op.from)) return out.convert(isSigned(op.from) ? "sitofp" : "uitofp", in[0], to);
  return out.convert(bitWidth(op.to) > bitWidth(op.from) ? "fpext" : "fptrunc", in[0], to);
}

}  // namespace despina::gpu::amd
