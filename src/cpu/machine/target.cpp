#include "cpu/machine/target.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "cpu/cpu.h"
#include "cpu/machine/llvm.h"
#include "despina/error.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

struct Level {
  std::string_view processor;
  std::string_view features;
};

/// The features are those that `describe` asks about; the processor's name implies the rest.
constexpr std::array kX86Levels = {Level{"x86-64", ""}, Level{"x86-64-v2", ""}, Level{"x86-64-v3", "+avx2,+f16c"},
                                   Level{"x86-64-v4", "+avx2,+f16c,+avx512bw,+avx512vl"}};

bool hasFeature(const Target& target, std::string_view name) {
  return (target.features + ",").find(format("+{},", name)) != std::string::npos;
}

Target describe(std::string_view processor, std::string_view features) {
  Target target{llvm::hostTriple(), std::string(processor), std::string(features)};
  const auto has = [&](std::string_view name) { return hasFeature(target, name); };
  if (target.triple.starts_with("aarch64")) {
    target.vectorRegisters = 32;
    target.convertsHalves = true;
  }
  if (has("avx2")) {
    target.vectorBytes = 32;
    target.pairProductIntrinsic = "llvm.x86.avx2.pmadd.wd";
  }
  if (has("avxvnni")) target.byteProductIntrinsic = "llvm.x86.avx512.vpdpbusd.256";
  if (has("f16c")) target.convertsHalves = true;
  if (has("avx512bw") && has("avx512vl")) {
    target.vectorBytes = 64;
    target.vectorRegisters = 32;
    target.pairProductIntrinsic = "llvm.x86.avx512.pmaddw.d.512";
    target.scaleIntrinsic = "llvm.x86.avx512.mask.scalef.ps.512";
    target.byteProductIntrinsic = has("avx512vnni") ? "llvm.x86.avx512.vpdpbusd.512" : "";
    if (has("avx512bf16")) target.bfloatProductIntrinsic = "llvm.x86.avx512bf16.dpbf16ps.512";
  }
  return target;
}

/// Linux keeps the tile registers from a process until it asks, since they make its signal frames larger.
bool isGrantedTiles() {
#ifdef SYS_arch_prctl
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool kIsGranted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return kIsGranted;
#else
  return false;
#endif
}

Target named(const std::string& processor) {
  static const Target kHost = describe(llvm::hostProcessor(), llvm::hostFeatures());
  if (processor.empty()) return kHost;
  for (const Level& level : kX86Levels) {
    if (level.processor == processor && kHost.triple.starts_with("x86_64")) return describe(processor, level.features);
  }
  throw Error("unknown-processor",
              format("cannot compile for the processor '{}'; an x86 machine can compile for {}", processor,
                     join(kX86Levels, ", ", [](const Level& level) { return level.processor; })));
}

}  // namespace

Target Target::of(const Options& options) {
  Target target = named(options.processor);
  if (options.matrixUnit == MatrixUnit::Assumed) target.features += ",+amx-tile,+amx-bf16,+amx-int8";
  target.hasMatrixUnit = options.matrixUnit != MatrixUnit::Unused && hasFeature(target, "amx-bf16") &&
                         hasFeature(target, "amx-int8") &&
                         (options.matrixUnit == MatrixUnit::Assumed || isGrantedTiles());
  return target;
}

}  // namespace despina::cpu
