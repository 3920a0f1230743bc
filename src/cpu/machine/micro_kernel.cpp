#include "cpu/machine/micro_kernel.h"

#include <algorithm>

#include "cpu/machine/convert.h"
#include "cpu/machine/tile_kernel.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

constexpr int kLooksPerUnrolling = 2;

/// The type in which products are formed and summed.
DType workingType(DType operands, DType result) {
  const bool isWide = bitWidth(operands) == 64 || bitWidth(result) == 64;
  if (isFloat(result)) return isWide ? DType::F64 : DType::F32;
  return isWide ? DType::I64 : DType::I32;
}

/// `a` and `b` hold a group in each lane.
Reg multiplyAdd(Code& code, const MicroKernel& kernel, const Reg& a, const Reg& b, const Reg& sum) {
  const Target& target = code.module.target;
  const auto apart = [&](const Reg& groups, Kind kind) {
    const Reg like = Reg::zero(kind, kernel.group() * groups.lanes);
    return code.emit(kind, like.lanes, format("bitcast {} to {}", groups.typed(), like.type()));
  };
  const auto call = [&](const std::string& intrinsic, const Regs& operands) {
    return code.call(intrinsic, sum.kind, sum.lanes, operands);
  };
  switch (kernel.operands) {
    case DType::BF16: return call(target.bfloatProductIntrinsic, {sum, apart(a, Kind::BF16), apart(b, Kind::BF16)});
    case DType::I8:
      if (kernel.flipsA) return call(target.byteProductIntrinsic, {sum, a, b});
      return call(target.signedByteProductIntrinsic, {sum, apart(a, Kind::I8), apart(b, Kind::I8)});
    case DType::U8:
      if (kernel.flipsA) return call(target.byteProductIntrinsic, {sum, b, a});
      return call(target.unsignedByteProductIntrinsic, {sum, apart(a, Kind::I8), apart(b, Kind::I8)});
    // LLVM makes one instruction of the two where the processor has it.
    case DType::I16:
      return code.add(call(target.pairProductIntrinsic, {apart(a, Kind::I16), apart(b, Kind::I16)}), sum);
    default: return isFloat(a.kind) ? code.intrinsic("fmuladd", {a, b, sum}) : code.add(code.multiply(a, b), sum);
  }
}

Reg topBitsOfBytes(Code& code, int lanes) {
  return code.spread(Reg::integer(Kind::I32, static_cast<int32_t>(0x80808080)), lanes);
}

/// One vector of a packed row of B.
Reg placeInB(Code& code, const MicroKernel& kernel, const Reg& b, const Reg& step, int vector) {
  const int64_t bytes = int64_t{kernel.lanes} * byteSize(kernel.sums);
  return code.advance(code.advance(b, step, kernel.vectors * bytes), vector, bytes);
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
    for (int v = 0; v < vectors; ++v) rowOfB.push_back(code.load(kind, lanes, placeInB(code, kernel, given.b, k, v)));
    for (int row = 0; row < kernel.rows; ++row) {
      const Reg factor = code.spread(code.load(kind, 1, code.advance(rowsOfA[row], k, size)), lanes);
      for (int v = 0; v < vectors; ++v) {
        const Variable& sum = sums[row * vectors + v];
        code.set(sum, multiplyAdd(code, kernel, factor, rowOfB[v], code.get(sum)));
      }
    }
  };
  // One load brings a row's factors for as many steps as there are lanes.
  Regs runsOfA(kernel.rows);
  const auto stepByLane = [&](const Reg& k, int lane) {
    for (int row = 0; lane == 0 && row < kernel.rows; ++row)
      runsOfA[row] = code.load(kind, lanes, code.advance(rowsOfA[row], k, size));
    for (int v = 0; v < vectors; ++v) {
      const Reg partOfB = code.load(kind, lanes, placeInB(code, kernel, given.b, k, v));
      for (int row = 0; row < kernel.rows; ++row) {
        const Reg factor = code.shuffle(runsOfA[row], runsOfA[row], lanes, [&](int) { return lane; });
        const Variable& sum = sums[row * vectors + v];
        code.set(sum, multiplyAdd(code, kernel, partOfB, factor, code.get(sum)));
      }
    }
  };
  const Reg done = code.loop(0, code.roundDown(given.steps, kernel.unrolling), kernel.unrolling, [&](const Reg& k) {
    for (int i = 0; i < kernel.unrolling; ++i) {
      if (code.module.target.multipliesByLane) {
        stepByLane(code.add(k, i), i % lanes);
      } else {
        step(code.add(k, i));
      }
      if (i % (kernel.unrolling / kLooksPerUnrolling) == 0) look();
    }
  });
  code.loop(done, given.steps, 1, step);
  for (int n = 0; n < sums.size(); ++n) {
    Reg sum = code.get(sums[n]);
    if (kernel.flipsA)
      sum = code.subtract(sum, code.load(kind, lanes, placeInB(code, kernel, given.b, given.steps, n % vectors)));
    code.store(sum, placeOfSum(n));
  }
}

}  // namespace

MicroKernel MicroKernel::choose(const Target& target, const ir::Function& fn, const ir::Op& dot) {
  const DType given = fn.dtype(dot.operands[0]);
  const DType sums = workingType(given, fn.dtype(dot.result()));
  const int64_t rows = fn.shape(dot.result()).end()[-2];
  const int64_t columns = fn.shape(dot.result()).back();
  const int64_t depth = fn.shape(dot.operands[0]).back();
  const bool sumsNatively = bitWidth(sums) == 32 && isFloat(sums) == isFloat(given);
  if (sumsNatively && target.multipliesTilesOf(given) && rows % kTileRows == 0 &&
      depth * byteSize(given) % kTileRowBytes == 0) {
    constexpr int kLanes = kTileRowBytes / 4;
    return {sums, given, kLanes, columns > kLanes ? 2 : 1, rows > kTileRows ? 2 * kTileRows : kTileRows, 0, true};
  }
  const bool takesPairs = sums == DType::I32 && (bitWidth(given) == 8 || given == DType::I16) && depth % 2 == 0 &&
                          !target.pairProductIntrinsic.empty();
  // Processors with a matrix unit are no quicker with bf16 pairs than with fp32.
  const bool takesGroups = sumsNatively && target.multipliesGroupsOf(given) && depth * byteSize(given) % 4 == 0 &&
                           !(isFloat(given) && target.hasMatrixUnit);
  MicroKernel kernel{sums,
                     takesGroups  ? given
                     : takesPairs ? DType::I16
                                  : sums,
                     8 * target.vectorBytes / bitWidth(sums), target.vectorRegisters / 8};
  kernel.flipsA = kernel.group() == 4 && target.mixesSigns();
  while (kernel.vectors > 1 && kernel.width() / 2 >= columns) kernel.vectors /= 2;

  // Three quarters of the registers hold sums; or by lane, all but a row of B and one for each row of A. More than
  // eight rows would run out of registers for their addresses.
  const int rowsThatFit = target.multipliesByLane ? (target.vectorRegisters - kernel.vectors) / (kernel.vectors + 1)
                                                  : target.vectorRegisters * 3 / 4 / kernel.vectors;
  kernel.rows = std::min(rowsThatFit, 8);
  // A large tile of narrow panels takes many steps for each line that it must prefetch, so it can look less often.
  // By lane, LLVM would spill in so long a loop.
  const bool isLargeAndNarrow = kernel.width() <= 16 && rows >= 128 && columns >= 128;
  if (isLargeAndNarrow && depth % (8 * kernel.group()) == 0 && !target.multipliesByLane) kernel.unrolling = 8;
  return kernel;
}

int MicroKernel::depthOfStep() const { return usesTiles ? kTileRows * group() : group(); }

std::vector<int> MicroKernel::heights() const {
  if (!usesTiles) return {rows, 2, 1};
  return rows > kTileRows ? std::vector{rows, kTileRows} : std::vector{rows};
}

Reg MicroKernel::looksIn(Code& code, const Reg& steps) const {
  return usesTiles ? code.multiply(steps, kLooksPerTileStep)
                   : code.multiply(code.binary("udiv", steps, unrolling), kLooksPerUnrolling);
}

void MicroKernel::flip(Code& code, const Reg& a, const Reg& bytes) const {
  code.loop(0, bytes, int64_t{lanes} * 4, [&](const Reg& at) {
    const Reg place = code.advance(a, at);
    code.store(code.binary("xor", code.load(Kind::I32, lanes, place), topBitsOfBytes(code, lanes)), place);
  });
}

void MicroKernel::appendExcess(Code& code, const Reg& b, const Reg& steps) const {
  std::vector<Variable> excess;
  for (int v = 0; v < vectors; ++v) excess.push_back(code.variable(Reg::zero(Kind::I32, lanes)));
  code.loop(0, steps, 1, [&](const Reg& k) {
    for (int v = 0; v < vectors; ++v) {
      const Reg row = code.load(Kind::I32, lanes, placeInB(code, *this, b, k, v));
      code.set(excess[v], multiplyAdd(code, *this, topBitsOfBytes(code, lanes), row, code.get(excess[v])));
    }
  });
  for (int v = 0; v < vectors; ++v) code.store(code.get(excess[v]), placeInB(code, *this, b, steps, v));
}

void MicroKernel::prepared(Code& code, const Code::Body& calls) const {
  if (usesTiles) acquireTiles(code);
  calls();
  if (usesTiles) releaseTiles(code);
}

std::string MicroKernel::define(Module& module) const {
  std::string name =
      format("multiply.{}.{}x{}.{}.{}.{}", toString(operands), rows, width(), pitchOfC, unrolling, prefetches);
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
