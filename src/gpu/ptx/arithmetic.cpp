#include "gpu/ptx/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "gpu/ptx/cast.h"
#include "gpu/ptx/division.h"
#include "gpu/ptx/inline_asm.h"
#include "gpu/ptx/pack.h"
#include "gpu/ptx/sine.h"
#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

Operand computeAll(Code& code, Kind kind, const std::string& opcode, const Operands& in) {
  if (in.size() == 1) return code.compute(kind, opcode, {in[0]});
  return in.size() == 2 ? code.compute(kind, opcode, {in[0], in[1]})
                        : code.compute(kind, opcode, {in[0], in[1], in[2]});
}

/// One operation on one element of each operand.
class Arithmetic {
 public:
  Arithmetic(Module& module, OpKind kind, const Attributes& attributes, bool mayContract)
      : module_(module), code_(module.code), kind_(kind), attributes_(attributes), mayContract_(mayContract) {}

  Operand apply(DType type, Operands in) {
    const bool isComparison = info(kind_).family == Family::Comparison;
    if (type == DType::I1 && (kind_ == OpKind::And || kind_ == OpKind::Or || kind_ == OpKind::Xor)) return onBits(in);
    if (type == DType::I1 && isComparison) return comparePredicates(in[0], in[1]);
    if (type == DType::I1) {
      for (Operand& each : in) each = code_.select(each, imm(1), imm(0));
      return code_.equal(code_.bitAnd(apply(DType::U32, in), imm(1)), imm(1));
    }
    if (isFloat(type) && bitWidth(type) < 32) {
      if (hasHalfInstruction(type)) return computeAll(code_, Kind::B16, floatOpcode(type, ""), in);
      in = cast(code_, module_.target, type, DType::F32, in);
      const Operand result = kind_ == OpKind::Fma ? fmaRoundedToOdd(in) : apply(DType::F32, in);
      return isComparison ? result : cast(code_, module_.target, DType::F32, type, {result})[0];
    }
    if (isComparison) return computeAll(code_, Kind::Pred, format("setp.{}.{}", relation(type), suffixOf(type)), in);
    if (!isFloat(type)) return onIntegers(type, in);
    if (kind_ == OpKind::Rem) return floatRemainder(type, in[0], in[1]);
    const Operand result = computeAll(code_, kindOf(type), floatOpcode(type, ""), in);
    if (!attributes_.propagateNan || canKeepNan(type)) return result;
    const Operand isNan = code_.compute(Kind::Pred, format("setp.nan.{}", suffixOf(type)), {in[0], in[1]});
    return code_.select(isNan, floatConstant(code_, type, NAN), result);
  }

  bool hasHalfInstruction(DType type) const {
    if (kindOf(type) != Kind::B16) return false;
    switch (kind_) {
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Mul: return type == DType::F16 || module_.target.hasBf16Arithmetic;
      case OpKind::Fma:
      case OpKind::Neg:
      case OpKind::Abs: return type == DType::F16 || module_.target.hasAmpereArithmetic;
      case OpKind::Min:
      case OpKind::Max: return module_.target.hasAmpereArithmetic;
      default: return false;
    }
  }

  /// `packing` is "x2" for an instruction on two halves at once.
  std::string floatOpcode(DType type, std::string_view packing) const {
    constexpr std::array<std::string_view, 4> kWholeModes = {"rni", "rzi", "rmi", "rpi"};
    const bool isApproximate = attributes_.approximate && type == DType::F32;
    std::string name(info(kind_).spelling);
    switch (kind_) {
      // The assembler fuses a multiplication and an addition unless they name their rounding.
      case OpKind::Add:
      case OpKind::Sub:
      case OpKind::Mul: name += mayContract_ ? "" : ".rn"; break;
      case OpKind::Fma: name += ".rn"; break;
      case OpKind::Div: name += isApproximate ? ".full" : ".rn"; break;
      case OpKind::Sqrt: name += isApproximate ? ".approx.ftz" : ".rn"; break;
      case OpKind::Min:
      case OpKind::Max: name += attributes_.propagateNan && canKeepNan(type) ? ".NaN" : ""; break;
      case OpKind::Round:
        name = format("cvt.{}.{}", kWholeModes[static_cast<size_t>(attributes_.rounding)], suffixOf(type));
        break;
      default: break;
    }
    return format("{}.{}{}", name, suffixOf(type), packing);
  }

 private:
  bool canKeepNan(DType type) const { return type != DType::F64 && module_.target.hasAmpereArithmetic; }

  /// Of the two fp32 neighbours of an inexact result, the odd one, so that a second rounding is still right.
  Operand fmaRoundedToOdd(const Operands& in) {
    const Operand below = computeAll(code_, Kind::B32, "fma.rm.f32", in);
    const Operand above = computeAll(code_, Kind::B32, "fma.rp.f32", in);
    return code_.select(code_.equal(code_.bitAnd(below, imm(1)), imm(1)), below, above);
  }

  std::string_view relation(DType type) const {
    return kind_ == OpKind::Ne && isFloat(type) ? "neu" : info(kind_).spelling;
  }

  Operand comparePredicates(Operand a, Operand b) {
    if (kind_ == OpKind::Lt) return code_.bitAnd(code_.invert(a), b);
    if (kind_ == OpKind::Le) return code_.bitOr(code_.invert(a), b);
    return kind_ == OpKind::Eq ? code_.equal(a, b) : code_.bitXor(a, b);
  }

  Operand onBits(const Operands& in) {
    if (kind_ == OpKind::And) return code_.bitAnd(in[0], in[1]);
    return kind_ == OpKind::Or ? code_.bitOr(in[0], in[1]) : code_.bitXor(in[0], in[1]);
  }

  Operand onIntegers(DType type, const Operands& in) {
    const Kind kind = kindOf(type);
    const auto named = [&](std::string_view name, const Operands& operands) {
      return computeAll(code_, kind, format("{}.{}", name, suffixOf(type)), operands);
    };
    // PTX clamps a shift's count to the width, but takes it in 32 bits.
    const auto count = [&] {
      if (kind == Kind::B32) return in[1];
      if (in[1].isImmediate) return imm(static_cast<int64_t>(std::min<uint64_t>(in[1].value, 64)));
      return code_.narrow(code_.compute(kind, "min.u64", {in[1], imm64(64)}));
    };
    switch (kind_) {
      case OpKind::Add: return wrap(code_, type, code_.add(in[0], in[1]));
      case OpKind::Sub: return wrap(code_, type, code_.sub(in[0], in[1]));
      case OpKind::Mul: return wrap(code_, type, code_.mul(in[0], in[1]));
      case OpKind::Neg: return wrap(code_, type, code_.sub(immediate(kind, 0), in[0]));
      case OpKind::Abs: return isSigned(type) ? wrap(code_, type, named("abs", in)) : in[0];
      case OpKind::Div: return wrap(code_, type, divide(code_, in[0], in[1], isSigned(type)).quotient);
      case OpKind::Rem: return wrap(code_, type, divide(code_, in[0], in[1], isSigned(type)).remainder);
      case OpKind::MulHigh:
        return bitWidth(type) >= 32 ? named("mul.hi", in)
                                    : named("shr", {code_.mul(in[0], in[1]), imm(bitWidth(type))});
      case OpKind::Min:
      case OpKind::Max: return named(info(kind_).spelling, in);
      case OpKind::Shl:
        return wrap(code_, type, code_.compute(kind, format("shl.{}", toString(kind)), {in[0], count()}));
      case OpKind::Shr: return named("shr", {in[0], count()});
      default: return onBits(in);
    }
  }

  /// Exact: taking off a truncated quotient's worth by one fused operation never rounds.
  Operand floatRemainder(DType type, Operand dividend, Operand divisor) {
    const Kind kind = kindOf(type);
    const auto op = [&](std::string_view name, const Operands& in) {
      return computeAll(code_, name.starts_with("setp") ? Kind::Pred : kind, format("{}.{}", name, suffixOf(type)), in);
    };
    const auto number = [&](double value) { return floatConstant(code_, type, value); };
    const double leap = std::ldexp(1, type == DType::F32 ? 100 : 1000);
    const Operand size = op("abs", {divisor});
    const Operand start = op("abs", {dividend});
    const Operand isDefined = code_.bitAnd(op("setp.lt", {start, number(INFINITY)}), op("setp.gt", {size, number(0)}));
    const Operand rest = code_.variable(code_.select(isDefined, start, number(NAN)));
    const auto reduce = [&] {
      // A multiple of the divisor that keeps the quotient finite.
      Operand step = size;
      for (int i = 0; i < 2; ++i) {
        const Operand larger = op("mul.rn", {step, number(leap)});
        step = code_.select(op("setp.le", {larger, rest}), larger, step);
      }
      const Operand times = op(format("cvt.rzi.{}", suffixOf(type)), {op("div.rz", {rest, step})});
      code_.assign(rest, op("fma.rn", {op("neg", {times}), step, rest}));
      return op("setp.ge", {rest, size});
    };
    code_.when(op("setp.ge", {rest, size}), [&] { code_.repeat(reduce, false); }, false);
    return op("copysign", {dividend, rest});
  }

  Module& module_;
  Code& code_;
  OpKind kind_;
  const Attributes& attributes_;
  bool mayContract_;
};

/// The instruction for a `math` operation, if the GPU has one.
std::string mathOpcode(const Function& fn, const Op& op) {
  static const std::unordered_map<std::string_view, std::string_view> kApproximate = {
      {"exp2", "ex2.approx.ftz"}, {"log2", "lg2.approx"}, {"rsqrt", "rsqrt.approx.ftz"}, {"rcp", "rcp.approx.ftz"},
      {"sin", "sin.approx"},      {"cos", "cos.approx"},  {"tanh", "tanh.approx"}};
  const std::string& name = op.attributes.text;
  const DType type = fn.dtype(op.operands.front());
  if (const auto found = kApproximate.find(name); found != kApproximate.end()) {
    return op.attributes.approximate && type == DType::F32 ? format("{}.f32", found->second) : "";
  }
  const bool countsBits = (name == "popc" || name == "clz") && bitWidth(fn.dtype(op.result())) == 32;
  return countsBits && bitWidth(type) >= 32 ? format("{}.b{}", name, bitWidth(type)) : "";
}

Operand applyMath(Module& module, const Function& fn, const Op& op, Operands in) {
  const DType result = fn.dtype(op.result());
  if (const std::string opcode = mathOpcode(fn, op); !opcode.empty()) {
    return computeAll(module.code, kindOf(result), opcode, in);
  }
  // libdevice knows nothing narrower than 32 bits.
  const auto widened = [](DType type) { return bitWidth(type) >= 32 ? type : isFloat(type) ? DType::F32 : DType::I32; };
  std::vector<DType> types;
  for (size_t i = 0; i < in.size(); ++i) {
    types.push_back(widened(fn.dtype(op.operands[i])));
    in[i] = cast(module.code, module.target, fn.dtype(op.operands[i]), types.back(), {in[i]})[0];
  }
  const DType wide = widened(result);
  const Operand value = module.call(module.external(op.attributes.text, wide, types), kindOf(wide), in);
  return cast(module.code, module.target, wide, result, {value})[0];
}

Operand applyOne(Module& module, const Function& fn, const Op& op, const Operands& in) {
  Code& code = module.code;
  const DType type = fn.dtype(op.operands.back());
  switch (op.kind) {
    case OpKind::Select: return code.select(in[0], in[1], in[2]);
    case OpKind::Bitcast: return bitcast(code, type, fn.dtype(op.result()), in[0]);
    case OpKind::Hint: return in[0];
    case OpKind::Math: return applyMath(module, fn, op, in);
    case OpKind::Offset:
      return code.add(in[0], code.mul(bitWidth(type) == 64 ? in[1] : code.widen(in[1], isSigned(type)),
                                      imm64(op.attributes.scale)));
    default: break;
  }
  return Arithmetic(module, op.kind, op.attributes, fn.allowsContraction).apply(type, in);
}

}  // namespace

Operands applyElementwise(Module& module, const Function& fn, const Op& op, const std::vector<Operands>& inputs) {
  Code& code = module.code;
  const DType type = fn.dtype(op.operands.front());
  if (op.kind == OpKind::Cast) {
    return cast(code, module.target, type, fn.dtype(op.result()), inputs[0], op.attributes.rounding);
  }
  if (op.kind == OpKind::Math && type == DType::F32 && !op.attributes.approximate) {
    if (op.attributes.text == "sin") return sines(code, inputs[0]);
    if (op.attributes.text == "cos") return cosines(code, inputs[0]);
  }
  const Arithmetic arithmetic(module, op.kind, op.attributes, fn.allowsContraction);
  const size_t step = inputs[0].size() % 2 == 0 && arithmetic.hasHalfInstruction(type) ? 2 : 1;
  Operands results;
  for (size_t i = 0; i < inputs[0].size(); i += step) {
    Operands in;
    for (const Operands& input : inputs) in.push_back(step == 1 ? input[i] : pack(code, type, {&input[i], 2})[0]);
    results.push_back(step == 1 ? applyOne(module, fn, op, in)
                                : computeAll(code, Kind::B32, arithmetic.floatOpcode(type, "x2"), in));
  }
  return step == 1 ? results : unpack(code, type, results, static_cast<int>(inputs[0].size()));
}

Operand applyArithmetic(Module& module, OpKind kind, DType type, const Operands& inputs) {
  return Arithmetic(module, kind, {}, false).apply(type, inputs);
}

Operands applyCombiner(Module& module, const Function& fn, BlockId region, const Operands& left,
                       const Operands& right) {
  std::unordered_map<ValueId, Operand> values;
  const Values& arguments = fn.block(region).arguments;
  for (size_t i = 0; i < left.size(); ++i) {
    values[arguments[i]] = left[i];
    values[arguments[left.size() + i]] = right[i];
  }
  for (const OpId id : fn.block(region).ops) {
    const Op& op = fn.op(id);
    if (op.kind == OpKind::Yield) break;
    std::vector<Operands> inputs;
    for (const ValueId operand : op.operands) inputs.push_back({values.at(operand)});
    if (op.kind == OpKind::InlineAsm) {
      const std::vector<Operands> results = applyInlineAsm(module.code, fn, op, inputs, 1);
      for (size_t i = 0; i < results.size(); ++i) values[op.results[i]] = results[i][0];
    } else if (op.kind == OpKind::Constant) {
      values[op.result()] = constant(module.code, fn.dtype(op.result()), op.attributes.bits);
    } else {
      values[op.result()] = applyElementwise(module, fn, op, inputs)[0];
    }
  }
  Operands results;
  for (const ValueId value : fn.yielded(region)) results.push_back(values.at(value));
  return results;
}

}  // namespace despina::gpu
