#pragma once

#include <set>

#include "passes/affine.h"

namespace despina::passes {

/// A mask as a conjunction.
struct Conditions {
  /// A comparison `start + i < limit`.
  struct Edge {
    int axis;
    Polynomial start;
    Polynomial limit;
    /// Whether the access's address steps with `start + i`. Asked only if `start` might be negative or huge.
    bool isIndex;
  };

  /// For each axis, the bounds that i must be at least, and below.
  std::vector<std::vector<Polynomial>> begins;
  std::vector<std::vector<Polynomial>> ends;
  std::vector<Placed> residuals;  ///< scalars too
  /// Some of the ends again, as they were written, for folds to be matched with.
  std::vector<Edge> edges;

  explicit Conditions(size_t rank) : begins(rank), ends(rank) {}

  AxisSet axesWithBegins() const;
  /// The axes along which a residual may leave holes.
  AxisSet axesWithHoles(const ir::Function& fn) const;
};

/// Reads the masks of a function's accesses, in program order.
///
/// A comparison becomes a bound only if its ramp does not wrap within the tile. That is proved from its range or its
/// alignment, or else follows from its being an access's own index, which past the wrap would be out of bounds by 2^31
/// rows. Any other comparison stays a residual, and is computed as it was written.
class MaskReader {
 public:
  MaskReader(Scalars& scalars, const analysis::Structure& structure, bool hasSmallTensors)
      : scalars_(scalars), structure_(structure), hasSmallTensors_(hasSmallTensors) {}

  Conditions read(ir::OpId access, ir::Builder& out);

 private:
  class OneMask;

  Scalars& scalars_;
  const analysis::Structure& structure_;
  bool hasSmallTensors_;
  /// The comparisons that have been the whole mask of an access, and were of its index. They may go on to mask the rows
  /// that it has looked up.
  std::set<ir::ValueId> indexTests_;
};

/// The ranges in which sums and differences of a few int64 cannot overflow.
inline constexpr int64_t kLargestIndex = int64_t{1} << 61;

/// `value`, clamped to twice kLargestIndex if it may lie beyond, which changes no comparison with an index.
Polynomial clampLimit(Scalars& scalars, ir::Builder& out, const Polynomial& value);

}  // namespace despina::passes
