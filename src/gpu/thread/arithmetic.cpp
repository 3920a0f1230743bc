#include "gpu/thread/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "gpu/thread/cast.h"
#include "gpu/thread/division.h"
#include "gpu/thread/pack.h"
#include "gpu/thread/rounding.h"
#include "gpu/thread/sine.h"
#include "ir/cases.h"
#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

Alu aluOf(OpKind kind) {
  switch (kind) {
    case OpKind::Add: return Alu::Add;
    case OpKind::Sub: return Alu::Sub;
    case OpKind::Mul: return Alu::Mul;
    case OpKind::Div: return Alu::Div;
    case OpKind::MulHigh: return Alu::MulHigh;
    case OpKind::Min: return Alu::Min;
    case OpKind::Max: return Alu::Max;
    case OpKind::And: return Alu::And;
    case OpKind::Or: return Alu::Or;
    case OpKind::Xor: return Alu::Xor;
    case OpKind::Shl: return Alu::Shl;
    case OpKind::Shr: return Alu::Shr;
    case OpKind::Neg: return Alu::Neg;
    case OpKind::Abs: return Alu::Abs;
    case OpKind::Fma: return Alu::Fma;
    case OpKind::Round: return Alu::Round;
    case OpKind::Sqrt: return Alu::Sqrt;
    case OpKind::Rem:
    case DESPINA_ALL_BUT(Arithmetic): break;
  }
  internalError("no one instruction does this operation");
}

/// One operation on one element of each operand.
class Arithmetic {
 public:
  Arithmetic(Module& module, OpKind kind, ArithmeticAttributes attributes, bool mayContract)
      : module_(module), code_(module.code), kind_(kind), attributes_(attributes), mayContract_(mayContract) {}
  Arithmetic(Module& module, const Function& fn, const Op& op)
      : Arithmetic(module, op.kind,
                   info(op.kind).family == Family::Arithmetic ? op.arithmetic() : ArithmeticAttributes{},
                   fn.allowsContraction) {}

  Operand apply(DType type, Operands in) {
    const bool isComparison = info(kind_).family == Family::Comparison;
    if (type == DType::I1 && (kind_ == OpKind::And || kind_ == OpKind::Or || kind_ == OpKind::Xor)) return onBits(in);
    if (type == DType::I1 && isComparison) return comparePredicates(in[0], in[1]);
    if (type == DType::I1) {
      for (Operand& each : in) each = code_.select(each, imm(1), imm(0));
      return code_.equal(code_.bitAnd(apply(DType::U32, in), imm(1)), imm(1));
    }
    if (isFloat(type) && bitWidth(type) < 32) {
      if (hasHalfInstruction(type)) return code_.compute(Kind::B16, onFloats(type), in);
      in = cast(module_, type, DType::F32, in);
      const Operand result = kind_ == OpKind::Fma ? fmaRoundedToOdd(module_, in) : apply(DType::F32, in);
      return isComparison ? result : cast(module_, DType::F32, type, {result})[0];
    }
    if (isComparison) return code_.compare(relation(type), type, in[0], in[1]);
    if (!isFloat(type)) return onIntegers(type, in);
    if (kind_ == OpKind::Rem) return floatRemainder(type, in[0], in[1]);
    const Operand result = code_.compute(kindOf(type), onFloats(type), in);
    if (!attributes_.propagateNan || canKeepNan(type)) return result;
    const Operand isNan = code_.compare(Relation::Unordered, type, in[0], in[1]);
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

  inst::Arithmetic onFloats(DType type, bool isPair = false) const {
    const bool isFusible = kind_ == OpKind::Add || kind_ == OpKind::Sub || kind_ == OpKind::Mul;
    return {.alu = aluOf(kind_),
            .type = type,
            .rounding = attributes_.rounding,
            .mayContract = isFusible && mayContract_,
            .isApproximate = attributes_.approximate && type == DType::F32,
            .keepsNan = attributes_.propagateNan && canKeepNan(type),
            .isPair = isPair};
  }

 private:
  bool canKeepNan(DType type) const { return type != DType::F64 && module_.target.hasAmpereArithmetic; }

  Relation relation(DType type) const {
    switch (kind_) {
      case OpKind::Eq: return Relation::Equal;
      case OpKind::Ne: return isFloat(type) ? Relation::UnorderedOrNotEqual : Relation::NotEqual;
      case OpKind::Lt: return Relation::Less;
      case OpKind::Le: return Relation::LessOrEqual;
      case DESPINA_ALL_BUT(Comparison): break;
    }
    internalError("not a comparison");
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
    // An instruction clamps a shift's count to the width too, but takes it in 32 bits.
    const auto count = [&] {
      if (kind == Kind::B32) return in[1];
      if (in[1].isImmediate) return imm(static_cast<int64_t>(std::min<uint64_t>(in[1].value, 64)));
      return code_.narrow(code_.apply(Alu::Min, DType::U64, {in[1], imm64(64)}));
    };
    switch (kind_) {
      case OpKind::Add: return wrap(code_, type, code_.add(in[0], in[1]));
      case OpKind::Sub: return wrap(code_, type, code_.sub(in[0], in[1]));
      case OpKind::Mul: return wrap(code_, type, code_.mul(in[0], in[1]));
      case OpKind::Neg: return wrap(code_, type, code_.sub(immediate(kind, 0), in[0]));
      case OpKind::Abs: return isSigned(type) ? wrap(code_, type, code_.apply(Alu::Abs, type, in)) : in[0];
      case OpKind::Div: return wrap(code_, type, divide(code_, in[0], in[1], isSigned(type)).quotient);
      case OpKind::Rem: return wrap(code_, type, divide(code_, in[0], in[1], isSigned(type)).remainder);
      case OpKind::MulHigh:
        return bitWidth(type) >= 32 ? code_.apply(Alu::MulHigh, type, in)
                                    : code_.apply(Alu::Shr, type, {code_.mul(in[0], in[1]), imm(bitWidth(type))});
      case OpKind::Min:
      case OpKind::Max: return code_.apply(aluOf(kind_), type, in);
      case OpKind::Shl: return wrap(code_, type, code_.apply(Alu::Shl, integerType(kind, false), {in[0], count()}));
      case OpKind::Shr: return code_.apply(Alu::Shr, type, {in[0], count()});
      case OpKind::And:
      case OpKind::Or:
      case OpKind::Xor: return onBits(in);
      case OpKind::Fma:
      case OpKind::Round:
      case OpKind::Sqrt:
      case DESPINA_ALL_BUT(Arithmetic): break;
    }
    internalError("not an operation on integers");
  }

  /// Exact: taking off a truncated quotient's worth by one fused operation never rounds.
  Operand floatRemainder(DType type, Operand dividend, Operand divisor) {
    const auto op = [&](Alu alu, const Operands& in) { return code_.apply(alu, type, in); };
    const auto is = [&](Operand a, Relation relation, Operand b) { return code_.compare(relation, type, a, b); };
    const auto number = [&](double value) { return floatConstant(code_, type, value); };
    const double leap = std::ldexp(1, type == DType::F32 ? 100 : 1000);
    const Operand size = op(Alu::Abs, {divisor});
    const Operand start = op(Alu::Abs, {dividend});
    const Operand isDefined =
        code_.bitAnd(is(start, Relation::Less, number(INFINITY)), is(size, Relation::Greater, number(0)));
    const Operand rest = code_.variable(code_.select(isDefined, start, number(NAN)));
    const auto reduce = [&] {
      // A multiple of the divisor that keeps the quotient finite.
      Operand step = size;
      for (int i = 0; i < 2; ++i) {
        const Operand larger = op(Alu::Mul, {step, number(leap)});
        step = code_.select(is(larger, Relation::LessOrEqual, rest), larger, step);
      }
      const Operand times = code_.compute(kindOf(type), inst::Arithmetic{Alu::Round, type, Rounding::TowardZero},
                                          {divideTowardZero(module_, type, rest, step)});
      code_.assign(rest, op(Alu::Fma, {op(Alu::Neg, {times}), step, rest}));
      return is(rest, Relation::GreaterOrEqual, size);
    };
    code_.when(is(rest, Relation::GreaterOrEqual, size), [&] { code_.repeat(reduce, false); }, false);
    return op(Alu::CopySign, {dividend, rest});
  }

  Module& module_;
  Code& code_;
  OpKind kind_;
  ArithmeticAttributes attributes_;
  bool mayContract_;
};

/// The instruction for a `math` operation, if the GPU has one.
std::optional<inst::Arithmetic> mathInstruction(const Function& fn, const Op& op) {
  static const std::unordered_map<std::string_view, Alu> kApproximate = {
      {"exp2", Alu::Exp2}, {"log2", Alu::Log2}, {"rsqrt", Alu::Rsqrt}, {"rcp", Alu::Rcp},
      {"sin", Alu::Sin},   {"cos", Alu::Cos},   {"tanh", Alu::Tanh}};
  const std::string& name = op.math().text;
  const DType type = fn.dtype(op.operands.front());
  const auto found = kApproximate.find(name);
  if (found != kApproximate.end() && op.math().approximate && type == DType::F32)
    return inst::Arithmetic{.alu = found->second, .type = type, .isApproximate = true};
  if ((name == "popc" || name == "clz") && bitWidth(fn.dtype(op.result())) == 32 && bitWidth(type) >= 32)
    return inst::Arithmetic{name == "popc" ? Alu::PopCount : Alu::LeadingZeros, integerType(kindOf(type), false)};
  return std::nullopt;
}

Operand applyMath(Module& module, const Function& fn, const Op& op, Operands in) {
  const DType result = fn.dtype(op.result());
  if (const auto instruction = mathInstruction(fn, op)) return module.code.compute(kindOf(result), *instruction, in);
  const auto widened = [](DType type) { return bitWidth(type) >= 32 ? type : isFloat(type) ? DType::F32 : DType::I32; };
  std::vector<DType> types;
  for (size_t i = 0; i < in.size(); ++i) {
    types.push_back(widened(fn.dtype(op.operands[i])));
    in[i] = cast(module, fn.dtype(op.operands[i]), types.back(), {in[i]})[0];
  }
  const DType wide = widened(result);
  const Operand value = module.callMath(op.math().text, wide, types, in);
  return cast(module, wide, result, {value})[0];
}

Operand applyOne(Module& module, const Function& fn, const Op& op, const Operands& in) {
  Code& code = module.code;
  const DType type = fn.dtype(op.operands.back());
  switch (op.kind) {
    case DESPINA_FAMILY(Arithmetic):
    case DESPINA_FAMILY(Comparison): return Arithmetic(module, fn, op).apply(type, in);
    case OpKind::Select: return code.select(in[0], in[1], in[2]);
    case OpKind::Bitcast: return bitcast(code, type, fn.dtype(op.result()), in[0]);
    case OpKind::Hint: return in[0];
    case OpKind::Math: return applyMath(module, fn, op, in);
    case OpKind::Offset:
      return code.add(in[0],
                      code.mul(bitWidth(type) == 64 ? in[1] : code.widen(in[1], isSigned(type)), imm64(op.scale())));
    case OpKind::Cast:  // which takes all of a thread's elements at once
    case DESPINA_NOT_ELEMENTWISE: break;
  }
  internalError("not an operation on single elements");
}

}  // namespace

Operands applyElementwise(Module& module, const Function& fn, const Op& op, const std::vector<Operands>& inputs) {
  Code& code = module.code;
  const DType type = fn.dtype(op.operands.front());
  if (op.kind == OpKind::Cast) {
    return cast(module, type, fn.dtype(op.result()), inputs[0], op.cast().rounding);
  }
  if (op.kind == OpKind::Math && type == DType::F32 && !op.math().approximate) {
    if (op.math().text == "sin") return sines(code, inputs[0]);
    if (op.math().text == "cos") return cosines(code, inputs[0]);
  }
  const Arithmetic arithmetic(module, fn, op);
  const size_t step = inputs[0].size() % 2 == 0 && arithmetic.hasHalfInstruction(type) ? 2 : 1;
  Operands results;
  for (size_t i = 0; i < inputs[0].size(); i += step) {
    Operands in;
    for (const Operands& input : inputs) in.push_back(step == 1 ? input[i] : pack(code, type, {&input[i], 2})[0]);
    results.push_back(step == 1 ? applyOne(module, fn, op, in)
                                : code.compute(Kind::B32, arithmetic.onFloats(type, true), in));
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
      const std::vector<Operands> results = module.applyInlineAsm(op, inputs, 1);
      for (size_t i = 0; i < results.size(); ++i) values[op.results[i]] = results[i][0];
    } else if (op.kind == OpKind::Constant) {
      values[op.result()] = constant(module.code, fn.dtype(op.result()), op.bits());
    } else {
      values[op.result()] = applyElementwise(module, fn, op, inputs)[0];
    }
  }
  Operands results;
  for (const ValueId value : fn.yielded(region)) results.push_back(values.at(value));
  return results;
}

}  // namespace despina::gpu
