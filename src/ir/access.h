#pragma once

#include "ir/function.h"

namespace despina::ir {

/// The operands of a memory operation, by name. The tile it accesses has the type of `value`.
///
/// The front end emits the plain form: `pointer` and `mask` have that shape too, and there is no box. The box analysis
/// then moves whatever is affine and rectangular into three scalars per axis, and shrinks `pointer` and `mask` to the
/// rest: each becomes a scalar, or keeps its rank with size 1 along the axes on which it no longer varies. Element i
///
///     lies at      pointer[i] + sum(i[a] * box[a].stride) elements
///     is live if   mask[i] and box[a].begin <= i[a] < box[a].end for every axis a.
///
/// So `load(A + row[:, None] * lda + k, mask=(row < M)[:, None])`, with `row = r + arange(64)` and `k = arange(32)`,
/// has the scalar pointer A + r * lda, the mask true, and the box {lda, 0, M - r}, {1, 0, 32}. Had `row` been loaded
/// from memory, pointer and mask would be [64, 1] tiles and the box {0, 0, 64}, {1, 0, 32}.
struct Access {
  /// Three i64 scalars. `begin` and `end` are not clamped: they may lie far outside the tile, or cross. A side with
  /// no bound is the constant 0 or the constant size.
  struct Axis {
    ValueId stride;
    ValueId begin;
    ValueId end;
  };

  ValueId pointer = kNoValue;
  ValueId mask = kNoValue;
  /// What is stored, or what a load yields where it is not live.
  ValueId value = kNoValue;
  /// Empty, or one entry per axis.
  std::vector<Axis> box;

  static Access of(const Op& op);
  Values operands() const;
};

}  // namespace despina::ir
