#pragma once

#include <cstdint>
#include <string_view>

namespace despina::gpu {

inline constexpr int kWarpsPerGroup = 4;

enum class Vendor : uint8_t { Nvidia, Amd };

/// The threads that hold a tile between them.
struct ThreadShape {
  int lanes = 0;
  int warps = 0;

  int count() const { return lanes * warps; }
};

/// The kinds of tensor map; see analysis/tma_box.h.
enum class MapStyle : uint8_t { Conventional, Wrapping };

/// What a chip has. Nothing else in the back end knows an architecture's number.
struct TargetInfo {
  Vendor vendor = Vendor::Nvidia;
  /// NVIDIA's compute capability times ten, or the number in AMD's name for the chip.
  int architecture = 0;
  /// The operand of PTX's `.target`, and the first PTX version that has it, times ten. A suffix `a` admits the
  /// instructions that are particular to the chip, and no other chip then runs the code.
  std::string_view ptxTarget;
  int ptxVersion = 70;

  // ---- Tensor cores
  /// Whether `mma.sync` goes 32 bytes deep, and takes bfloat16 and TF32. Turing's goes 16, for fp16 and int8 alone.
  bool hasDeepMma = false;
  /// Where the hardware multiplies fp8 in `mma.sync`. Elsewhere the assembler would widen each fragment.
  bool hasFp8Mma = false;
  bool hasBlockScaledMma = false;
  bool hasWgmma = false;
  bool hasTcgen05 = false;
  /// AMD's matrix instructions, in place of all the above.
  bool hasMfma = false;

  // ---- Moving tiles
  bool hasCpAsync = false;
  bool hasCachePolicies = false;
  bool hasCachePrefetch = false;
  bool hasLdmatrix = false;
  bool hasStmatrix = false;
  bool hasTma = false;
  MapStyle mapStyle = MapStyle::Conventional;
  /// Whether clusters share loads by TMA multicast.
  bool hasMulticast = false;
  bool hasSetmaxnreg = false;

  // ---- A thread's instructions
  /// Without it, a guard takes a branch.
  bool hasPredication = false;
  /// Whether an instruction can name a rounding other than to nearest.
  bool hasDirectedRounding = false;
  /// What came with sm_80: conversions to bfloat16 and its fused multiply-add, conversions of two floats at once,
  /// minima of 16-bit floats, and minima that keep NaN.
  bool hasAmpereArithmetic = false;
  bool hasFp8Conversions = false;
  /// Sums, differences and products, atomic sums too.
  bool hasBf16Arithmetic = false;
  bool hasVectorAtomics = false;

  /// Whether the assembler itself trades instructions for the next step of occupancy.
  bool assemblerMindsOccupancy = false;
  /// Whether its code has instructions that have never run on such a chip, but only on the simulator.
  bool hasUnprovenInstructions = false;

  // ---- One multiprocessor
  int warpSize = 32;
  int mostWarps = 64;
  int mostBlocks = 32;
  int registers = 65536;
  int mostRegistersPerThread = 255;
  /// Those that any instruction can name. The rest, if any, hold only the matrix instructions' operands.
  int ordinaryRegisters = 255;
  /// The most that one block may ask for. Each block also takes `reservedSharedBytes`.
  int sharedBytes = 0;
  int reservedSharedBytes = 1024;

  static constexpr int kMostThreadsPerBlock = 1024;
  /// A thread's registers are handed out this many at a time.
  static constexpr int kRegisterUnit = 8;
  /// Each scheduler has its own share of the registers, and a warp stays with one.
  static constexpr int kSchedulers = 4;
  static constexpr int kEarliestArchitecture = 75;

  /// A chip that the table lacks gets the plain `mma.sync` code, and the limits, of the one before it.
  static TargetInfo of(int architecture);
  /// The MI300 series.
  static TargetInfo gfx942();

  bool hasBlockScales() const { return hasBlockScaledMma || hasTcgen05; }

  /// With only `mma.sync` and `cp.async` in place of the unproven instructions.
  TargetInfo withoutUnprovenInstructions() const;
  /// For running this chip's code on another: less what that one lacks, and within the limits of both.
  TargetInfo forcedOn(const TargetInfo& chip) const;

  /// The occupancy: how many such blocks one multiprocessor holds at once.
  int residentBlocks(int warps, int registersPerThread, int sharedBytesPerBlock) const;
  /// The most that each of `blocks` resident blocks may take.
  int registersPerThread(int warps, int blocks) const;
  int sharedBytesPerBlock(int blocks) const;
};

}  // namespace despina::gpu
