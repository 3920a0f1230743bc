#pragma once

#include <string>

#include "cpu/machine/code.h"

namespace despina::cpu {

/// A function that adds A[rows, depth] times B[depth, width()] to a block of C, which stays in registers throughout.
/// Each step loads one row of B as vectors, and multiplies it by each of `rows` elements of A, spread over the lanes.
///
/// It takes (a, bytes between A's rows, b, c, whether to take C as zero, depth, addresses, position, pace). B is
/// packed: its rows follow one another. Every other step it looks at the list of addresses, prefetches the one at
/// `position` and moves on by `pace`, so that the next operands arrive while the multipliers are busy.
struct MicroKernel {
  static constexpr int kUnrolling = 4;
  static constexpr int kLooksPerUnrolling = 2;
  /// Positions and paces are fixed-point numbers, in which this is 1.
  static constexpr int64_t kWholeAddress = 1 << 16;

  /// The widest block that suits the target's registers and a C with that many columns.
  static MicroKernel choose(const Target& target, Kind kind, int64_t columns);

  int width() const { return lanes * vectors; }
  /// Defines the function unless the module has it, and gives its name.
  std::string define(Module& module) const;

  Kind kind{};
  int lanes = 1;
  int vectors = 1;
  int rows = 1;
  int64_t pitchOfC = 0;  ///< in elements

  /// Each i32 of A and B is two i16 that follow one another in depth.
  bool takesPairs = false;
  bool prefetches = false;
};

}  // namespace despina::cpu
