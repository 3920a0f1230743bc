#pragma once

#include <array>
#include <optional>
#include <variant>

#include "gpu/analysis/access_pattern.h"
#include "gpu/analysis/conventional_map.h"
#include "gpu/analysis/kernel.h"
#include "gpu/gpu.h"

namespace despina::gpu {

/// A box that TMA, the tensor memory accelerator, can move.
///
/// A tensor map is fixed at launch, yet our boxes may start and end anywhere, even where memory says. So a wrapping
/// map does not describe the user's tensor. It describes one tile, with the tensor's row stride, and two more axes
/// whose strides are 16 bytes and 16 GiB, so that their coordinates can spell any address, modulo 2^64. To keep just
/// the first `end` of `size` rows, the copy starts at row `size - end`, which pushes the others out of bounds, and the
/// address is lowered to match.
///
/// That clips one side of an axis. An axis bounded on both sides needs the distance between them to be known at launch;
/// the map then has that extent.
///
/// Such maps go beyond what `cuda.h` allows, so only the chips that have run them get them. See `ConventionalMap`.
struct TmaBox {
  struct Axis {
    int axis = 0;  ///< -1 for the outer axis of a single row
    int64_t size = 1;
    std::optional<LaunchExpression> extent;  ///< if bounded on both sides
  };

  /// Why an access is not one.
  enum class Obstacle : uint8_t { NoBox, Mask, Alignment, Fill, Rank, Stride, RowEnd, Extent, Base };

  static constexpr int kFineShift = 4;
  static constexpr int kCoarseShift = 34;
  /// The most rows of one copy.
  static constexpr int kMostRows = 256;

  std::array<Axis, 2> axes;  ///< inner, outer
  LaunchExpression rowStrideBytes;
  int elementBytes = 0;
  TensorMap::Element element = TensorMap::Element::U8;
  std::optional<ConventionalMap> conventional;

  /// A store's lower bounds are left out, since the engine stores from no negative coordinate; lowering tests for them.
  static std::variant<TmaBox, Obstacle> attempt(const AnalyzedKernel& kernel, ir::OpId access, MapStyle style);
  static std::optional<TmaBox> of(const AnalyzedKernel& kernel, ir::OpId access, MapStyle style);

  /// The map for copies of `rows` by `columns` elements to or from swizzled shared memory.
  TensorMap tensorMap(int columns, int rows) const;
};

}  // namespace despina::gpu
