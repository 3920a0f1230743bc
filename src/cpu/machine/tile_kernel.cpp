#include "cpu/machine/tile_kernel.h"

namespace despina::cpu {
namespace {

constexpr int kTiles = 8;

/// A block of up to two by two tiles of sums is in the first four registers, and the operands in two each.
Reg tileOfC(int row, int column) { return Reg::integer(Kind::I8, 2 * row + column); }
Reg tileOfA(int row) { return Reg::integer(Kind::I8, 4 + row); }
Reg tileOfB(int column) { return Reg::integer(Kind::I8, 6 + column); }

std::string_view productOf(DType operands) {
  if (operands == DType::BF16) return "llvm.x86.tdpbf16ps";
  return isSigned(operands) ? "llvm.x86.tdpbssd" : "llvm.x86.tdpbuud";
}

}  // namespace

void acquireTiles(Code& code) {
  constexpr int kBytes = 64;
  constexpr int kWidthsAt = 16;
  constexpr int kHeightsAt = 48;
  const Reg shapes = code.stackSpace(kBytes);
  code.store(Reg::zero(Kind::I8, kBytes), shapes);
  code.store(Reg::integer(Kind::I8, 1), shapes);  // the only "palette" there is
  code.store(code.spread(Reg::integer(Kind::I16, kTileRowBytes), kTiles), code.advance(shapes, kWidthsAt));
  code.store(code.spread(Reg::integer(Kind::I8, kTileRows), kTiles), code.advance(shapes, kHeightsAt));
  code.call("llvm.x86.ldtilecfg", {shapes});
}

void releaseTiles(Code& code) { code.call("llvm.x86.tilerelease", {}); }

void writeTileKernel(Code& code, const MicroKernel& kernel, const MicroKernel::Parameters& given,
                     const Code::Body& look) {
  const int64_t pitchOfB = int64_t{kernel.vectors} * kTileRowBytes;
  const int64_t pitchOfC = kernel.pitchOfC * 4;
  const auto load = [&](const Reg& tile, const Reg& from, const Reg& pitch) {
    code.call("llvm.x86.tileloadd64", {tile, from, pitch});
  };
  const auto forEachSum = [&](const std::function<void(int row, int column)>& body) {
    for (int n = 0; n < kernel.rows / kTileRows * kernel.vectors; ++n) body(n / kernel.vectors, n % kernel.vectors);
  };
  const auto placeOfSum = [&](int row, int column) {
    return code.advance(given.c, pitchOfC * row * kTileRows + int64_t{column} * kTileRowBytes);
  };

  code.when(
      given.startsAtZero,
      [&] { forEachSum([&](int row, int column) { code.call("llvm.x86.tilezero", {tileOfC(row, column)}); }); },
      [&] { forEachSum([&](int row, int column) { load(tileOfC(row, column), placeOfSum(row, column), pitchOfC); }); });
  code.loop(0, given.steps, 1, [&](const Reg& step) {
    const Reg a = code.advance(given.a, step, kTileRowBytes);
    const Reg b = code.advance(given.b, step, kTileRows * pitchOfB);
    forEachSum([&](int row, int column) {
      if (column == 0)
        load(tileOfA(row), code.advance(a, code.multiply(given.pitchOfA, int64_t{row} * kTileRows)), given.pitchOfA);
      if (row == 0) load(tileOfB(column), code.advance(b, column, kTileRowBytes), pitchOfB);
      code.call(productOf(kernel.operands), {tileOfC(row, column), tileOfA(row), tileOfB(column)});
    });
    for (int i = 0; i < MicroKernel::kLooksPerTileStep; ++i) look();
  });
  forEachSum([&](int row, int column) {
    code.call("llvm.x86.tilestored64", {tileOfC(row, column), placeOfSum(row, column), pitchOfC});
  });
}

}  // namespace despina::cpu
