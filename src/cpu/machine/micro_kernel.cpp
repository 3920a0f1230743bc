#include "cpu/machine/micro_kernel.h"

#include <algorithm>
#include <bit>

#include "support/format.h"

namespace despina::cpu {

MicroKernel MicroKernel::choose(const Target& target, Kind kind, int64_t columns) {
  MicroKernel kernel{kind, 8 * target.vectorBytes / bitWidth(kind), target.vectorRegisters / 8};
  while (kernel.vectors > 1 && kernel.width() / 2 >= columns) kernel.vectors /= 2;
  // Three quarters of the registers hold sums. More than eight rows would run out of registers for their addresses.
  kernel.rows = std::min(target.vectorRegisters * 3 / 4 / kernel.vectors, 8);
  return kernel;
}

std::string MicroKernel::define(Module& module) const {
  std::string name = format("multiply.{}.{}x{}.{}.{}", Reg::zero(kind).type(), rows, width(), pitchOfC, prefetches);
  if (!module.claim(name)) return name;
  Code code(module);
  const Reg a = code.parameter(Kind::Pointer);
  const Reg pitchOfA = code.parameter(Kind::I64);
  const Reg b = code.parameter(Kind::Pointer);
  const Reg c = code.parameter(Kind::Pointer);
  const Reg startsAtZero = code.parameter(Kind::I1);
  const Reg depth = code.parameter(Kind::I64);
  const Variable addresses = code.variable(code.parameter(Kind::Pointer));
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
        code.set(sum, isFloat(kind) ? code.intrinsic("fmuladd", {factor, rowOfB[v], code.get(sum)})
                                    : code.add(code.multiply(factor, rowOfB[v]), code.get(sum)));
      }
    }
  };
  const Reg done = code.loop(0, code.roundDown(depth, kUnrolling), kUnrolling, [&](const Reg& k) {
    // The block of C below this one comes next.
    const Reg n = code.binary("and", code.binary("udiv", k, kUnrolling), std::bit_ceil(sums.size()) - 1);
    const Reg row = code.advance(c, code.add(code.binary("udiv", n, vectors), rows), pitchOfC * size);
    if (!getenv("NOC")) code.prefetch(code.advance(row, code.binary("urem", n, vectors), int64_t{lanes} * size), 1);
    for (int i = 0; i < kUnrolling; ++i) {
      step(code.add(k, i));
      if (i < prefetches)
        code.prefetch(code.load(Kind::Pointer, 1, code.advance(code.get(addresses), i, sizeof(void*))));
    }
    code.set(addresses, code.advance(code.get(addresses), prefetches, sizeof(void*)));
  });
  code.loop(done, depth, 1, step);

  for (int n = 0; n < rows * vectors; ++n) code.store(code.get(sums[n]), placeOfSum(n));
  code.finish(name, false);
  return name;
}

}  // namespace despina::cpu
