#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "despina/dtype.h"

namespace despina::cpu {

struct Options;

enum class InstructionSet : uint8_t { X86, AArch64 };

#ifdef __aarch64__
inline constexpr InstructionSet kHostInstructionSet = InstructionSet::AArch64;
#else
inline constexpr InstructionSet kHostInstructionSet = InstructionSet::X86;
#endif

/// All that code generation knows about a processor. Nothing outside this folder names an instruction set.
struct Target {
  InstructionSet instructionSet = kHostInstructionSet;
  /// LLVM's names.
  std::string triple;
  std::string processor;
  std::string features;
  std::string functionAttributes;

  int vectorBytes = 16;
  int vectorRegisters = 16;
  bool convertsHalves = false;
  /// Whether a multiplication can take one lane of a register for all the lanes, at no cost.
  bool multipliesByLane = false;
  /// Whether other cores may see loads pass loads, and stores pass stores.
  bool ordersMemoryWeakly = false;
  /// Whether LLVM's `minnum` and `maxnum` pass over a signalling NaN, as they do over a quiet one.
  bool extremesIgnoreEveryNan = true;
  /// An intrinsic for x * 2^n on a whole fp32 vector, taking (x, n, fallback, mask, rounding); or empty.
  std::string scaleIntrinsic;

  /// One that multiplies two whole vectors of i16 and adds neighbouring products as i32; or empty.
  std::string pairProductIntrinsic;
  /// Ones that add to each 32-bit lane the products of its bf16 pairs, or of its u8 with its i8 quadruples; or empty.
  std::string bfloatProductIntrinsic;
  std::string byteProductIntrinsic;
  /// Where there are these instead, both quadruples are signed, or both unsigned.
  std::string signedByteProductIntrinsic;
  std::string unsignedByteProductIntrinsic;

  bool hasMatrixUnit = false;

  bool multipliesTilesOf(DType type) const {
    return hasMatrixUnit && (type == DType::BF16 || type == DType::I8 || type == DType::U8);
  }

  bool multipliesGroupsOf(DType type) const {
    if (type == DType::BF16) return !bfloatProductIntrinsic.empty();
    return (type == DType::I8 || type == DType::U8) && (mixesSigns() || !signedByteProductIntrinsic.empty());
  }

  bool mixesSigns() const { return !byteProductIntrinsic.empty(); }
  /// By LLVM's name.
  bool has(std::string_view feature) const;

  /// Loops step by this many elements whatever their types, so a 32-bit value fills one register.
  int lanes() const { return vectorBytes / 4; }

  /// Throws Error for a processor that is not in the table.
  static Target of(const Options& options);
};

}  // namespace despina::cpu
