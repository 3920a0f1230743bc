#include "gpu/lower/narrowing.h"

#include <algorithm>
#include <bit>

#include "gpu/thread/arithmetic.h"
#include "gpu/thread/pack.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The low bits of the result depend only on the low bits of the operands.
bool isModular(OpKind kind) {
  return kind == OpKind::Add || kind == OpKind::Sub || kind == OpKind::Mul || kind == OpKind::Neg ||
         kind == OpKind::And || kind == OpKind::Or || kind == OpKind::Xor;
}

bool divides(OpKind kind) { return kind == OpKind::Div || kind == OpKind::Rem; }

/// The outcome of an ordering, if its operands' ranges settle it.
std::optional<bool> knownOutcome(const AnalyzedKernel& kernel, const Op& op) {
  if (op.kind != OpKind::Lt && op.kind != OpKind::Le) return std::nullopt;
  const analysis::Range outcome = kernel.integers.range(op.result());
  return outcome.low == outcome.high ? std::optional(outcome.low == 1) : std::nullopt;
}

/// The type to compute in.
DType cheapestType(const AnalyzedKernel& kernel, const Op& op) {
  const DType type = kernel.fn.dtype(op.operands.front());
  const auto allOperands = [&](auto holds) {
    return std::ranges::all_of(op.operands, [&](ValueId operand) { return holds(kernel.integers.range(operand)); });
  };
  // Without its lowest number, no quotient of 32-bit integers overflows.
  const auto isNarrow = [](analysis::Range range) { return range.low > INT32_MIN && range.fits(DType::I32); };
  if (isModular(op.kind)) return kernel.integers.range(op.result()).fits(DType::I32) ? DType::I32 : type;
  const bool orders = op.kind == OpKind::Min || op.kind == OpKind::Max || info(op.kind).family == Family::Comparison;
  if (orders) return allOperands([](analysis::Range range) { return range.fits(DType::I32); }) ? DType::I32 : type;
  if (!divides(op.kind)) return type;

  const analysis::Range dividend = kernel.integers.range(op.lhs());
  const bool areNarrow = isNarrow(dividend) && kernel.integers.range(op.rhs()).fits(DType::I32);
  const bool areNonNegative = allOperands([](analysis::Range range) { return range.isNonNegative(); });
  if (areNarrow) return areNonNegative ? DType::U32 : DType::I32;
  const std::optional<int64_t> divisor = kernel.fn.constantInteger(op.rhs());
  return type == DType::I64 && areNonNegative && divisor && std::has_single_bit<uint64_t>(*divisor) ? DType::U64 : type;
}

/// Converts small int32 to 16-bit floats in pairs, as when 4-bit weights are unpacked. Around a bias whose last place
/// is 1, adding an integer to a float's bits adds it to its value. That keeps off the half-rate conversion unit.
std::optional<Operands> castSmallIntegers(Module& module, DType to, analysis::Range range, const Operands& values) {
  const bool isHalf = to == DType::F16;
  if (!isHalf && (to != DType::BF16 || !module.target.hasBf16Arithmetic)) return std::nullopt;
  const int32_t bias = isHalf ? 0x6600 : 0x4340;  // 1536 and 192
  if (!range.isWithin(isHalf ? 511 : 63) || values.size() % 2 != 0) return std::nullopt;
  Code& code = module.code;
  const Operand biases = code.inRegister(imm(bias << 16 | bias));
  Operands words;
  for (size_t i = 0; i < values.size(); i += 2) {
    const Operand biased = code.add(code.mul(values[i + 1], imm(1 << 16)), code.add(values[i], biases));
    words.push_back(
        code.compute(Kind::B32, inst::Arithmetic{.alu = Alu::Sub, .type = to, .isPair = true}, {biased, biases}));
  }
  return unpack(code, to, words, static_cast<int>(values.size()));
}

}  // namespace

std::optional<Operands> applyNarrowly(Module& module, const AnalyzedKernel& kernel, const Op& op,
                                      const std::vector<Operands>& inputs) {
  const DType type = kernel.fn.dtype(op.operands.front());
  if (type != DType::I32 && type != DType::I64) return std::nullopt;
  if (op.kind == OpKind::Cast && type == DType::I32)
    return castSmallIntegers(module, kernel.fn.dtype(op.result()), kernel.integers.range(op.source()), inputs[0]);
  if (const std::optional<bool> outcome = knownOutcome(kernel, op)) return Operands(inputs[0].size(), truth(*outcome));
  const DType cheapest = cheapestType(kernel, op);
  if (cheapest == type) return std::nullopt;

  Code& code = module.code;
  Operands results;
  for (size_t i = 0; i < inputs[0].size(); ++i) {
    Operands in;
    for (const Operands& input : inputs) in.push_back(bitWidth(cheapest) == 32 ? code.narrow(input[i]) : input[i]);
    const Operand result = applyArithmetic(module, op.kind, cheapest, in);
    results.push_back(result.kind == Kind::B32 && type == DType::I64 ? code.widen(result) : result);
  }
  return results;
}

}  // namespace despina::gpu
