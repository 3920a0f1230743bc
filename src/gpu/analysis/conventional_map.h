#pragma once

#include <array>
#include <optional>
#include <vector>

#include "gpu/analysis/kernel.h"
#include "gpu/gpu.h"

namespace despina::gpu {

/// Where a box lies in a tensor map that keeps to `cuda.h`: a matrix that starts at one of the kernel's pointers, whose
/// rows are the box's stride apart and do not overlap.
///
/// Such a map clips only at the matrix's edges. Under the mask `row < M`, a box at row `r` ends at `M - r`; the two add
/// up to what the launch knows, so the matrix gets M rows. Otherwise it gets as many rows as there can be, or as many
/// columns as the stride has room for. None of this has to be right: the kernel tests whether the map would give just
/// what the box asks for, and has threads move those tiles for which it would not.
struct ConventionalMap {
  /// The number of the parameter.
  int base = 0;
  analysis::Polynomial strideBytes;
  /// The box starts `row * strideBytes + columnBytes + otherBytes` past the base. The last, such as a batch's offset,
  /// is divided into rows and columns as the kernel runs.
  analysis::Polynomial row;
  analysis::Polynomial columnBytes;
  analysis::Polynomial otherBytes;
  /// Inner, outer: the matrix's size, where that is also the box's bound.
  std::array<std::optional<analysis::Polynomial>, 2> bounds;
  /// Whether the box also begins where the matrix does, as a tensor descriptor's does.
  std::array<bool, 2> beginsAtEdge{};
  /// All of the above takes 32-bit arithmetic not to wrap. It holds if these are zero.
  std::vector<analysis::Polynomial> errors;
  /// The same sizes and the stride, as the launch encodes them. They are valid whatever the arguments.
  std::array<LaunchExpression, 2> extents;
  LaunchExpression stride;

  /// It leaves room to add a tile's size to any coordinate, in 32 bits.
  static constexpr int64_t kMostExtent = (int64_t{1} << 31) - (1 << 20);
  static constexpr int64_t kMostStrideBytes = int64_t{1} << 35;

  /// `axes` are the box's inner and outer axis; the latter is -1 for a single row. Gives nothing unless the address is
  /// an aligned parameter plus an offset.
  static std::optional<ConventionalMap> of(const AnalyzedKernel& kernel, ir::OpId access, std::array<int, 2> axes);
};

}  // namespace despina::gpu
