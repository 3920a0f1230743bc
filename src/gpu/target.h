#pragma once

#include <string_view>

namespace despina::gpu {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerGroup = 4;

/// What a chip has. Nothing else in the back end knows an architecture's number.
struct TargetInfo {
  /// The operand of PTX's `.target`, and the first PTX version that has it, times ten.
  std::string_view ptxTarget;
  int ptxVersion = 70;

  // ---- Instructions
  bool hasWgmma = false;
  bool hasStmatrix = false;
  bool hasFp8Conversions = false;
  /// Sums, differences and products, atomic sums too. Every chip has the fused multiply-add.
  bool hasBf16Arithmetic = false;
  bool hasVectorAtomics = false;

  // ---- One multiprocessor
  int mostWarps = 64;
  int mostBlocks = 32;
  int registers = 65536;
  int mostRegistersPerThread = 255;
  /// The most that one block may ask for. Each block also takes `kReservedSharedBytes`.
  int sharedBytes = 0;

  static constexpr int kReservedSharedBytes = 1024;
  /// A thread's registers are handed out this many at a time.
  static constexpr int kRegisterUnit = 8;
  /// Each scheduler has its own share of the registers, and a warp stays with one.
  static constexpr int kSchedulers = 4;

  /// `architecture` is the compute capability, times ten.
  static TargetInfo of(int architecture, int sharedBytes);

  /// The occupancy: how many such blocks one multiprocessor holds at once.
  int residentBlocks(int warps, int registersPerThread, int sharedBytesPerBlock) const;
  /// The most that each of `blocks` resident blocks may take.
  int registersPerThread(int warps, int blocks) const;
  int sharedBytesPerBlock(int blocks) const;
};

}  // namespace despina::gpu
