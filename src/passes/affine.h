#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "passes/scalars.h"

namespace despina::passes {

/// A set of an access's axes, as bits.
using AxisSet = uint32_t;

constexpr AxisSet axisBit(size_t axis) { return AxisSet{1} << axis; }

/// A value placed in an access's tile: its axis i runs along the access's axis `axes[i]`.
struct Placed {
  ir::ValueId value;
  std::vector<int> axes;

  static Placed whole(const ir::Function& fn, ir::ValueId value);
  /// The operand of `view`, which defines this value.
  Placed through(const ir::Op& view) const;
  AxisSet varyingAxes(const ir::Function& fn) const;

  auto operator<=>(const Placed&) const = default;
};

/// The smallest shape of the access's rank that holds all of the tiles; a scalar's if there are only scalars.
ir::Shape joinShapes(const ir::Function& fn, const std::vector<Placed>& tiles, size_t rank);

/// An integer or pointer tile as a function of the index i in an access's tile, with pointers counted in bytes:
///
///     root + uniform + sum(i[a] * strides[a]) + sum(residual.tile[i] * residual.factor)
struct Affine {
  struct Residual {
    Placed tile;
    Polynomial factor;
  };

  std::optional<Placed> root;  ///< the pointer that all else is added to
  Polynomial uniform;
  std::vector<Polynomial> strides;
  std::vector<Residual> residuals;  ///< what has no structure that we can see
  /// The axes along which an int32 on the way might wrap. The formula is exact where i is 0 along these, and elsewhere
  /// only modulo 2^32 elements.
  AxisSet mayWrap = 0;

  bool isUniform() const;
  /// The one axis along which the value varies, if it does so by a constant stride and has no residuals.
  std::optional<int> rampAxis() const;
  AxisSet stridedAxes() const;
  /// The root, if any, and the residuals.
  std::vector<Placed> tiles() const;
};

/// Computes an integer tile in int32, on just the axes along which it varies.
Placed computeTile(Scalars& scalars, ir::Builder& out, const Affine& value, const ir::Shape& shape);

/// Whether a ramp whose lanes lie `span` from `start` is aligned so that it cannot straddle the point where `dtype`
/// wraps.
bool isAlignedWithin(analysis::Integers& integers, const Polynomial& start, analysis::Range span, DType dtype);

/// An edge idiom such as `index % n`, which keeps a ramp from reaching a limit by folding it back or holding it.
struct Fold {
  int axis;
  Polynomial start;  ///< of the ramp, which counts up by one
  Polynomial limit;
  /// A remainder also folds what lies at or below `-limit`.
  bool isRemainder;
};

/// Reads the structure of the integer and pointer tiles that one access uses.
class AffineReader {
 public:
  struct Options {
    /// Whether an int32 tile that might wrap is read as affine all the same; see Affine::mayWrap.
    bool toleratesWrapping = false;
    /// The axes along which such a tile is left as a residual even so.
    AxisSet opaqueAxes = 0;
    int elementSize = 1;
    /// Asked whether the folded lanes can be left out. If so, the ramp is read as if it were not folded.
    std::function<bool(const Fold&)> acceptFold;
  };

  /// `out` is where a scalar can be computed that the structure needs and the function lacks.
  AffineReader(Scalars& scalars, ir::Builder& out, ir::Shape shape, Options options)
      : fn_(out.fn),
        scalars_(scalars),
        integers_(scalars.integers),
        out_(out),
        shape_(std::move(shape)),
        options_(std::move(options)) {}

  /// The value itself. One of 64 bits may still wrap there, as addresses do.
  Affine readExact(const Placed& placed);
  /// How far the elements lie from the first, residuals aside.
  analysis::Range spanOf(const Affine& value);

 private:
  Affine uniform(Polynomial value) const;
  Affine opaque(const Placed& placed) const;
  /// For narrow types, the result is right in as many low bits as the type has.
  const Affine& read(const Placed& placed);
  std::optional<Affine> readOp(const ir::Op& op, const Placed& placed);
  Affine hinted(Affine value, const ir::Op& hint, const Placed& placed);
  std::optional<Affine> readReshape(const ir::Op& op, const Placed& placed);
  std::optional<Affine> readFold(const ir::Op& op, const Placed& placed);
  Affine readWrapping(Affine value, const Placed& placed);

  const ir::Function& fn_;
  Scalars& scalars_;
  analysis::Integers& integers_;
  ir::Builder& out_;
  ir::Shape shape_;
  Options options_;
  std::map<Placed, Affine> known_;
  /// Ramps that are live only below their limits, and so do not wrap.
  std::vector<Affine> unfolded_;
};

}  // namespace despina::passes
