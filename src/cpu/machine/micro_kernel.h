#pragma once

#include <string>
#include <vector>

#include "cpu/machine/code.h"
#include "ir/function.h"

namespace despina::cpu {

/// A function that adds A[rows, depth] times B[depth, width()] to a block of C, which stays in registers throughout.
/// Each step loads one row of B as vectors, and multiplies it by each of `rows` elements of A, spread over the lanes.
/// On a matrix unit, a step is 16 such rows.
///
/// B is packed: its rows follow one another. Operands narrower than the sums come in *groups* that are neighbours in
/// depth and fill one lane, so a row of the packed B interleaves that many rows of the matrix.
///
/// On x86 the instruction for bytes wants one signed and one unsigned operand. So A is *flipped*: its top bits are
/// inverted, which adds a constant to every element. What that adds to each column follows B's last row.
struct MicroKernel {
  static constexpr int kLooksPerTileStep = 16;
  /// Positions and paces are fixed-point numbers, in which this is 1.
  static constexpr int64_t kWholeAddress = 1 << 16;

  /// The function's parameters, in order. Now and then it *looks* at the list of `addresses`: it prefetches the one at
  /// `position` and moves on by `pace`, so that the next operands arrive while the multipliers are busy.
  struct Parameters {
    Reg a, pitchOfA /* in bytes */, b, c, startsAtZero, steps, addresses, position, pace;
  };

  /// The best for a `dot`.
  static MicroKernel choose(const Target& target, const ir::Function& fn, const ir::Op& dot);

  int width() const { return lanes * vectors; }
  int group() const { return bitWidth(sums) / bitWidth(operands); }
  int depthOfStep() const;
  /// `rows`, then the lesser heights for rows that are left over. The last is what rows must be rounded up to.
  std::vector<int> heights() const;
  Reg looksIn(Code& code, const Reg& steps) const;

  /// These do to a dense A, and to a packed B, what `flipsA` asks for.
  void flip(Code& code, const Reg& a, const Reg& bytes) const;
  void appendExcess(Code& code, const Reg& b, const Reg& steps) const;

  /// Writes the `calls`, with what must come before and after them.
  void prepared(Code& code, const Code::Body& calls) const;
  /// Defines the function unless the module has it, and gives its name.
  std::string define(Module& module) const;

  DType sums{};
  DType operands{};
  int lanes = 1;
  int vectors = 1;
  int rows = 1;
  int64_t pitchOfC = 0;  ///< in elements
  bool usesTiles = false;
  bool flipsA = false;
  bool prefetches = false;
  int unrolling = 4;  ///< steps
};

}  // namespace despina::cpu
