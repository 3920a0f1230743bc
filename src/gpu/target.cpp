#include "gpu/target.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/check.h"
#include "support/round_up.h"

namespace despina::gpu {
namespace {

/// Which tensor cores a chip has beyond those of `mma.sync`, or beyond its oldest forms.
enum class TensorCores : uint8_t { Plain, Fp8, Wgmma, Tcgen05, BlockScaled };

struct Chip {
  int architecture;
  std::string_view ptxTarget;
  int ptxVersion;
  TensorCores tensorCores;
  int mostWarps;
  int mostBlocks;
  int sharedKibibytes;
};

// clang-format off
constexpr auto kChips = std::to_array<Chip>({
    { 75, "sm_75",   70, TensorCores::Plain,       32, 16,  64},  // T4, RTX 20
    { 80, "sm_80",   70, TensorCores::Plain,       64, 32, 163},  // A100
    { 86, "sm_86",   71, TensorCores::Plain,       48, 16,  99},  // A10, RTX 30
    { 87, "sm_87",   74, TensorCores::Plain,       48, 16, 163},  // Jetson Orin
    { 89, "sm_89",   78, TensorCores::Fp8,         48, 24,  99},  // L4, L40, RTX 40
    { 90, "sm_90a",  80, TensorCores::Wgmma,       64, 32, 227},  // H100, H200
    {100, "sm_100a", 86, TensorCores::Tcgen05,     64, 32, 227},  // B200
    {103, "sm_103a", 88, TensorCores::Tcgen05,     64, 32, 227},  // B300
    {110, "sm_110a", 90, TensorCores::Tcgen05,     48, 24, 227},  // Jetson Thor
    {120, "sm_120a", 87, TensorCores::BlockScaled, 48, 24,  99},  // RTX 50, RTX PRO
    {121, "sm_121a", 88, TensorCores::BlockScaled, 48, 24,  99},  // DGX Spark
});
// clang-format on

TargetInfo describe(const Chip& chip) {
  const auto since = [&](int architecture) { return chip.architecture >= architecture; };
  const auto has = [&](TensorCores kind) { return chip.tensorCores == kind; };
  return {.architecture = chip.architecture,
          .ptxTarget = chip.ptxTarget,
          .ptxVersion = chip.ptxVersion,
          .hasDeepMma = since(80),
          .hasFp8Mma = has(TensorCores::Fp8) || has(TensorCores::BlockScaled),
          .hasBlockScaledMma = has(TensorCores::BlockScaled),
          .hasWgmma = has(TensorCores::Wgmma),
          .hasTcgen05 = has(TensorCores::Tcgen05),
          .hasCpAsync = since(80),
          .hasCachePolicies = since(80),
          .hasCachePrefetch = true,
          .hasLdmatrix = true,
          .hasStmatrix = since(90),
          .hasTma = since(90),
          .mapStyle = has(TensorCores::Wgmma) ? MapStyle::Wrapping : MapStyle::Conventional,
          .hasMulticast = has(TensorCores::Wgmma),
          .hasSetmaxnreg = since(90),
          .hasPredication = true,
          .hasDirectedRounding = true,
          .hasAmpereArithmetic = since(80),
          .hasFp8Conversions = since(89),
          .hasBf16Arithmetic = since(90),
          .hasVectorAtomics = since(90),
          .hasUnprovenInstructions = since(100),
          .mostWarps = chip.mostWarps,
          .mostBlocks = chip.mostBlocks,
          .sharedBytes = chip.sharedKibibytes * 1024,
          .reservedSharedBytes = since(80) ? 1024 : 0};
}

TargetInfo plainOf(TargetInfo target) {
  target.hasBlockScaledMma = target.hasWgmma = target.hasTcgen05 = false;
  target.hasTma = target.hasMulticast = target.hasSetmaxnreg = false;
  target.hasUnprovenInstructions = false;
  return target;
}

}  // namespace

TargetInfo TargetInfo::of(int architecture) {
  DESPINA_CHECK(architecture >= kChips.front().architecture);
  const Chip& chip = *std::prev(std::ranges::upper_bound(kChips, architecture, {}, &Chip::architecture));
  if (chip.architecture == architecture) return describe(chip);
  TargetInfo target = plainOf(describe(chip));
  target.architecture = architecture;
  if (target.ptxTarget.ends_with('a')) target.ptxTarget.remove_suffix(1);
  return target;
}

TargetInfo TargetInfo::gfx942() {
  return {.vendor = Vendor::Amd,
          .architecture = 942,
          .hasMfma = true,
          .assemblerMindsOccupancy = true,
          .hasUnprovenInstructions = true,
          .warpSize = 64,
          .mostWarps = 32,
          .mostBlocks = 32,
          .registers = 131072,
          .mostRegistersPerThread = 512,
          .ordinaryRegisters = 256,
          .sharedBytes = 64 * 1024,
          .reservedSharedBytes = 0};
}

TargetInfo TargetInfo::withoutUnprovenInstructions() const { return hasUnprovenInstructions ? plainOf(*this) : *this; }

TargetInfo TargetInfo::forcedOn(const TargetInfo& chip) const {
  TargetInfo target = *this;
  target.sharedBytes = std::min(sharedBytes, chip.sharedBytes);
  if (architecture <= chip.architecture && !ptxTarget.ends_with('a')) return target;

  target.ptxTarget = chip.ptxTarget;
  target.ptxVersion = chip.ptxVersion;
  for (bool TargetInfo::* const feature :
       {&TargetInfo::hasDeepMma, &TargetInfo::hasBlockScaledMma, &TargetInfo::hasWgmma, &TargetInfo::hasTcgen05,
        &TargetInfo::hasCpAsync, &TargetInfo::hasCachePolicies, &TargetInfo::hasStmatrix, &TargetInfo::hasTma,
        &TargetInfo::hasMulticast, &TargetInfo::hasSetmaxnreg, &TargetInfo::hasAmpereArithmetic,
        &TargetInfo::hasFp8Conversions, &TargetInfo::hasBf16Arithmetic, &TargetInfo::hasVectorAtomics}) {
    target.*feature &= chip.*feature;
  }
  if (mapStyle != chip.mapStyle) target.mapStyle = MapStyle::Conventional;
  target.hasFp8Mma &= chip.hasFp8Conversions;  // the two came to PTX together
  target.hasUnprovenInstructions = chip.hasUnprovenInstructions;
  return target;
}

int TargetInfo::residentBlocks(int warps, int registersPerThread, int sharedBytesPerBlock) const {
  const int allocated = roundUp(std::max(registersPerThread, 1), kRegisterUnit);
  const int warpsPerScheduler = registers / kSchedulers / warpSize / allocated;
  return std::min({std::min(warpsPerScheduler * kSchedulers, mostWarps) / warps, mostBlocks,
                   (sharedBytes + reservedSharedBytes) / std::max(sharedBytesPerBlock + reservedSharedBytes, 1)});
}

int TargetInfo::registersPerThread(int warps, int blocks) const {
  const int share = registers / warpSize / roundUp(warps * blocks, kSchedulers);
  return std::min(share / kRegisterUnit * kRegisterUnit, mostRegistersPerThread);
}

int TargetInfo::sharedBytesPerBlock(int blocks) const {
  return (sharedBytes + reservedSharedBytes) / blocks - reservedSharedBytes;
}

}  // namespace despina::gpu
