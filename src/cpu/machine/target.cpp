#include "cpu/machine/target.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "cpu/cpu.h"
#include "cpu/machine/detection.h"
#include "cpu/machine/llvm.h"
#include "despina/error.h"
#include "support/format.h"

namespace despina::cpu {
namespace {

struct Level {
  std::string_view processor;
  std::string_view features;
};

/// The features are those that `describeX86` asks about; the processor's name implies the rest.
constexpr std::array kX86Levels = {Level{"x86-64", ""}, Level{"x86-64-v2", ""}, Level{"x86-64-v3", "+avx2,+f16c"},
                                   Level{"x86-64-v4", "+avx2,+f16c,+avx512bw,+avx512vl"}};

/// Every AArch64 processor is "generic" with the features that Linux reports. Its own name would imply others, such as
/// SVE, which a system may have switched off.
constexpr std::array kArmLevels = {Level{"aarch64", "+neon"}, Level{"aarch64-v8.2", "+neon,+lse,+dotprod"},
                                   Level{"aarch64-v8.6", "+neon,+lse,+dotprod,+bf16"}};

std::string tripleOf(InstructionSet set) {
  if (set == kHostInstructionSet) return llvm::hostTriple();
  return set == InstructionSet::X86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
}

Target describeArm(std::string_view features) {
  Target target{InstructionSet::AArch64, tripleOf(InstructionSet::AArch64), "generic", std::string(features)};
  // A C program that holds the code may let indirect calls land only on marked instructions.
  target.functionAttributes = R"("branch-target-enforcement" "tune-cpu"="neoverse-n1")";
  target.vectorRegisters = 32;
  target.convertsHalves = target.multipliesByLane = target.ordersMemoryWeakly = true;
  target.extremesIgnoreEveryNan = false;
  if (target.has("dotprod")) {
    target.signedByteProductIntrinsic = "llvm.aarch64.neon.sdot.v4i32.v16i8";
    target.unsignedByteProductIntrinsic = "llvm.aarch64.neon.udot.v4i32.v16i8";
  }
  if (target.has("bf16")) target.bfloatProductIntrinsic = "llvm.aarch64.neon.bfdot.v4f32.v8bf16";
  return target;
}

Target describeX86(std::string_view processor, std::string_view features) {
  Target target{InstructionSet::X86, tripleOf(InstructionSet::X86), std::string(processor), std::string(features)};
  const auto has = [&](std::string_view name) { return target.has(name); };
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
  // Without these, LLVM splits 512-bit vectors on processors where it would not choose them itself.
  target.functionAttributes =
      format(R"("min-legal-vector-width"="{0}" "prefer-vector-width"="{0}")", 8 * target.vectorBytes);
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

Target describeHost() {
  if (kHostInstructionSet == InstructionSet::X86) return describeX86(llvm::hostProcessor(), llvm::hostFeatures());
  return describeArm(featuresOfArmHost());
}

Target named(const std::string& processor) {
  static const Target kHost = describeHost();
  if (processor.empty()) return kHost;
  const auto nameOf = [](const Level& level) { return level.processor; };
  if (const auto* level = std::ranges::find(kX86Levels, processor, nameOf); level != kX86Levels.end())
    return describeX86(processor, level->features);
  if (const auto* level = std::ranges::find(kArmLevels, processor, nameOf); level != kArmLevels.end())
    return describeArm(level->features);
  throw Error("unknown-processor", format("cannot compile for the processor '{}'; the names are {}, {}", processor,
                                          join(kX86Levels, ", ", nameOf), join(kArmLevels, ", ", nameOf)));
}

}  // namespace

bool Target::has(std::string_view feature) const {
  return (features + ",").find(format("+{},", feature)) != std::string::npos;
}

Target Target::of(const Options& options) {
  Target target = named(options.processor);
  if (options.matrixUnit == MatrixUnit::Assumed) target.features += ",+amx-tile,+amx-bf16,+amx-int8";
  target.hasMatrixUnit = options.matrixUnit != MatrixUnit::Unused && target.has("amx-bf16") && target.has("amx-int8") &&
                         (options.matrixUnit == MatrixUnit::Assumed || isGrantedTiles());
  return target;
}

}  // namespace despina::cpu
