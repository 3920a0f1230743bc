#include "cpu/machine/micro_kernel.h"

#include <algorithm>

#include "support/format.h"

namespace despina::cpu {
namespace {

Reg multiplyAdd(Code& code, const Reg& a, const Reg& b, const Reg& sum, bool takesPairs) {
  if (isFloat(a.kind)) return code.intrinsic("fmuladd", {a, b, sum});
  if (!takesPairs) return code.add(code.multiply(a, b), sum);
  const auto halves = [&](const Reg& pairs) {
    return code.emit(Kind::I16, 2 * pairs.lanes, format("bitcast {} to <{} x i16>", pairs.typed(), 2 * pairs.lanes));
  };
  // LLVM makes one instruction of the two where the processor has it.
  return code.add(code.call(code.module.target.pairProductIntrinsic, Kind::I32, a.lanes, {halves(a), halves(b)}), sum);
}

}  // namespace

MicroKernel MicroKernel::choose(const Target& target, Kind kind, int64_t columns) {
  MicroKernel kernel{kind, 8 * target.vectorBytes / bitWidth(kind), target.vectorRegisters / 8};
  while (kernel.vectors > 1 && kernel.width() / 2 >= columns) kernel.vectors /= 2;

  // Three quarters of the registers hold sums. More than eight rows would run out of registers for their addresses.
  kernel.rows = std::min(target.vectorRegisters * 3 / 4 / kernel.vectors, 8);
  return kernel;
}

std::string MicroKernel::define(Module& module) const {
  std::string name = format("multiply.{}.{}x{}.{}.{}", takesPairs ? "pairs" : Reg::zero(kind).type(), rows, width(),
                            pitchOfC, prefetches);
  if (!module.claim(name)) return name;
  Code code(module);
  const Reg a = code.parameter(Kind::Pointer);
  const Reg pitchOfA = code.parameter(Kind::I64);
  const Reg b = code.parameter(Kind::Pointer);
  const Reg c = code.parameter(Kind::Pointer);
  const Reg startsAtZero = code.parameter(Kind::I1);
  const Reg depth = code.parameter(Kind::I64);
  const Reg addresses = code.parameter(Kind::Pointer);
  const Variable position = code.variable(code.parameter(Kind::I64));
  const Reg pace = code.parameter(Kind::I64);
  const int size = bitWidth(kind) / 8;

  const auto placeOfSum = [&](int n) {
    return code.advance(c, n / vectors * pitchOfC + int64_t{n % vectors} * lanes, size);
  };
  std::vector<Variable> sums;
  for (int n = 0; n < rows * vectors; ++n) sums.push_back(code.variable(Reg::zero(kind, lanes)));
  code.when(code.negation(startsAtZero), [&] {
    for (int n = 0; n < rows * vectors; ++n) code.set(sums[n], code.load(kind, lanes, placeOfSum(n)));
  });
  Regs rowsOfA;
  for (int row = 0; row < rows; ++row) rowsOfA.push_back(code.advance(a, code.multiply(pitchOfA, row)));

  const auto step = [&](const Reg& k) {
    Regs rowOfB;
    const Reg start = code.advance(b, k, int64_t{width()} * size);
    for (int v = 0; v < vectors; ++v)
      rowOfB.push_back(code.load(kind, lanes, code.advance(start, v, int64_t{lanes} * size)));
    for (int row = 0; row < rows; ++row) {
      const Reg factor = code.spread(code.load(kind, 1, code.advance(rowsOfA[row], k, size)), lanes);
      for (int v = 0; v < vectors; ++v) {
        const Variable& sum = sums[row * vectors + v];
        code.set(sum, multiplyAdd(code, factor, rowOfB[v], code.get(sum), takesPairs));
      }
    }
  };
  const auto look = [&] {
    const Reg index = code.binary("udiv", code.get(position), kWholeAddress);
    code.prefetch(code.load(Kind::Pointer, 1, code.advance(addresses, index, sizeof(void*))));
    code.set(position, code.add(code.get(position), pace));
  };
  const Reg done = code.loop(0, code.roundDown(depth, kUnrolling), kUnrolling, [&](const Reg& k) {
    for (int i = 0; i < kUnrolling; ++i) {
      step(code.add(k, i));
      if (prefetches && i % (kUnrolling / kLooksPerUnrolling) == 0) look();
    }
  });
  code.loop(done, depth, 1, step);

  for (int n = 0; n < rows * vectors; ++n) code.store(code.get(sums[n]), placeOfSum(n));
  code.finish(name, false);
  return name;
}

}  // namespace despina::cpu
