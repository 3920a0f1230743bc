#include "gpu/target.h"

#include <algorithm>

#include "support/round_up.h"

namespace despina::gpu {

TargetInfo TargetInfo::of(int architecture, int sharedBytes) {
  TargetInfo target{.ptxTarget = "sm_80", .sharedBytes = sharedBytes};
  if (architecture >= 89) {
    target.ptxTarget = "sm_89";
    target.ptxVersion = 78;
    target.hasFp8Conversions = true;
  }
  if (architecture >= 90) {
    // Later chips run this PTX too.
    target.ptxTarget = "sm_90";
    target.hasStmatrix = target.hasBf16Arithmetic = target.hasVectorAtomics = true;
  }
  if (architecture == 90) {
    target.ptxTarget = "sm_90a";
    target.ptxVersion = 80;
    target.hasWgmma = true;
  }
  const bool isForDataCentres = architecture == 80 || (architecture >= 90 && architecture < 110);
  if (!isForDataCentres) {
    target.mostWarps = 48;
    target.mostBlocks = architecture < 89 ? 16 : 24;
  }
  return target;
}

int TargetInfo::residentBlocks(int warps, int registersPerThread, int sharedBytesPerBlock) const {
  const int allocated = roundUp(std::max(registersPerThread, 1), kRegisterUnit);
  const int warpsPerScheduler = registers / kSchedulers / kWarpSize / allocated;
  return std::min({std::min(warpsPerScheduler * kSchedulers, mostWarps) / warps, mostBlocks,
                   (sharedBytes + kReservedSharedBytes) / (sharedBytesPerBlock + kReservedSharedBytes)});
}

int TargetInfo::registersPerThread(int warps, int blocks) const {
  const int share = registers / kWarpSize / roundUp(warps * blocks, kSchedulers);
  return std::min(share / kRegisterUnit * kRegisterUnit, mostRegistersPerThread);
}

int TargetInfo::sharedBytesPerBlock(int blocks) const {
  return (sharedBytes + kReservedSharedBytes) / blocks - kReservedSharedBytes;
}

}  // namespace despina::gpu
