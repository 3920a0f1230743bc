#include "cpu/machine/micro_kernel.h"

#include <algorithm>

#include "cpu/machine/convert.h"
#include "cpu/machine/tile_kernel.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

constexpr int kUnrolling = 4;
constexpr int kLooksPerUnrolling = 2;

/// The type in which products are formed and summed.
DType workingType(DType operands, DType result) {
  const bool isWide = bitWidth(operands) == 64 || bitWidth(result) == 64;
  if (isFloat(result)) return isWide ? DType::F64 : DType::F32;
  return isWide ? DType::I64 : DType::I32;
}

Reg multiplyAdd(Code& code, const Reg& a, const Reg& b, const Reg& sum, bool takesPairs) {
  if (isFloat(a.kind)) return code.intrinsic("fmuladd", {a, b, sum});
  if (!takesPairs) return code.add(code.multiply(a, b), sum);
  const auto halves = [&](const Reg& pairs) {
    return code.emit(Kind::I16, 2 * pairs.lanes, format("bitcast {} to <{} x i16>", pairs.typed(), 2 * pairs.lanes));
  };
  // LLVM makes one instruction of the two where the processor has it.
  return code.add(code.call(code.module.target.pairProductIntrinsic, Kind::I32, a.lanes, {halves(a), halves(b)}), sum);
}

void writeVectorKernel(Code& code, const MicroKernel& kernel, const MicroKernel::Parameters& given,
                       const Code::Body& look) {
  const Kind kind = registerKind(kernel.sums);
  const int lanes = kernel.lanes;
  const int vectors = kernel.vectors;
  const int size = bitWidth(kind) / 8;
  const auto placeOfSum = [&](int n) {
    return code.advance(given.c, n / vectors * kernel.pitchOfC + int64_t{n % vectors} * lanes, size);
  };
  std::vector<Variable> sums;
  for (int n = 0; n < kernel.rows * vectors; ++n) sums.push_back(code.variable(Reg::zero(kind, lanes)));
  code.when(code.negation(given.startsAtZero), [&] {
    for (int n = 0; n < sums.size(); ++n) code.set(sums[n], code.load(kind, lanes, placeOfSum(n)));
  });
  Regs rowsOfA;
  for (int row = 0; row < kernel.rows; ++row)
    rowsOfA.push_back(code.advance(given.a, code.multiply(given.pitchOfA, row)));

  const auto step = [&](const Reg& k) {
    Regs rowOfB;
    const Reg start = code.advance(given.b, k, int64_t{kernel.width()} * size);
    for (int v = 0; v < vectors; ++v)
      rowOfB.push_back(code.load(kind, lanes, code.advance(start, v, int64_t{lanes} * size)));
    for (int row = 0; row < kernel.rows; ++row) {
      const Reg factor = code.spread(code.load(kind, 1, code.advance(rowsOfA[row], k, size)), lanes);
      for (int v = 0; v < vectors; ++v) {
        const Variable& sum = sums[row * vectors + v];
        code.set(sum, multiplyAdd(code, factor, rowOfB[v], code.get(sum), kernel.group() == 2));
      }
    }
  };
  const Reg done = code.loop(0, code.roundDown(given.steps, kUnrolling), kUnrolling, [&](const Reg& k) {
    for (int i = 0; i < kUnrolling; ++i) {
      step(code.add(k, i));
      if (i % (kUnrolling / kLooksPerUnrolling) == 0) look();
    }
  });
  code.loop(done, given.steps, 1, step);
  for (int n = 0; n < sums.size(); ++n) code.store(code.get(sums[n]), placeOfSum(n));
}

}  // namespace

MicroKernel MicroKernel::choose(const Target& target, const ir::Function& fn, const ir::Op& dot) {
  const DType given = fn.dtype(dot.operands[0]);
  const DType sums = workingType(given, fn.dtype(dot.result()));
  const int64_t rows = fn.shape(dot.result()).end()[-2];
  const int64_t columns = fn.shape(dot.result()).back();
  const int64_t depth = fn.shape(dot.operands[0]).back();
  if (target.multipliesTilesOf(given) && bitWidth(sums) == 32 && isFloat(sums) == isFloat(given) &&
      rows % kTileRows == 0 && depth * byteSize(given) % kTileRowBytes == 0) {
    constexpr int kLanes = kTileRowBytes / 4;
    return {sums, given, kLanes, columns > kLanes ? 2 : 1, rows > kTileRows ? 2 * kTileRows : kTileRows, 0, true};
  }
  const bool takesPairs = sums == DType::I32 && (bitWidth(given) == 8 || given == DType::I16) && depth % 2 == 0 &&
                          !target.pairProductIntrinsic.empty();
  MicroKernel kernel{sums, takesPairs ? DType::I16 : sums, 8 * target.vectorBytes / bitWidth(sums),
                     target.vectorRegisters / 8};
  while (kernel.vectors > 1 && kernel.width() / 2 >= columns) kernel.vectors /= 2;

  // Three quarters of the registers hold sums. More than eight rows would run out of registers for their addresses.
  kernel.rows = std::min(target.vectorRegisters * 3 / 4 / kernel.vectors, 8);
  return kernel;
}

int MicroKernel::depthOfStep() const { return usesTiles ? kTileRows * group() : group(); }

std::vector<int> MicroKernel::heights() const {
  if (!usesTiles) return {rows, 2, 1};
  return rows > kTileRows ? std::vector{rows, kTileRows} : std::vector{rows};
}

Reg MicroKernel::looksIn(Code& code, const Reg& steps) const {
  return usesTiles ? code.multiply(steps, kLooksPerTileStep)
                   : code.multiply(code.binary("udiv", steps, kUnrolling), kLooksPerUnrolling);
}

void MicroKernel::prepared(Code& code, const Code::Body& calls) const {
  if (usesTiles) acquireTiles(code);
  calls();
  if (usesTiles) releaseTiles(code);
}

std::string MicroKernel::define(Module& module) const {
  std::string name = format("multiply.{}.{}x{}.{}.{}", toString(operands), rows, width(), pitchOfC, prefetches);
  if (!module.claim(name)) return name;
  Code code(module);
  const auto next = [&](Kind each) { return code.parameter(each); };
  const Parameters given{next(Kind::Pointer), next(Kind::I64), next(Kind::Pointer),
                         next(Kind::Pointer), next(Kind::I1),  next(Kind::I64),
                         next(Kind::Pointer), next(Kind::I64), next(Kind::I64)};
  const Variable position = code.variable(given.position);
  const auto look = [&] {
    if (!prefetches) return;
    const Reg index = code.binary("udiv", code.get(position), kWholeAddress);
    code.prefetch(code.load(Kind::Pointer, 1, code.advance(given.addresses, index, sizeof(void*))));
    code.set(position, code.add(code.get(position), given.pace));
  };
  (usesTiles ? writeTileKernel : writeVectorKernel)(code, *this, given, look);
  code.finish(name, false);
  return name;
}

}  // namespace despina::cpu
