#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "analysis/integers.h"
#include "ir/builder.h"

namespace despina::passes {

using analysis::Polynomial;

/// A value placed in an access's tile: its axis i runs along the access's axis `axes[i]`.
struct Placed {
  ir::ValueId value;
  std::vector<int> axes;

  auto operator<=>(const Placed&) const = default;
};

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

  bool isUniform() const;
  /// The one axis along which the value varies, if it does so by a constant stride and has no residuals.
  std::optional<int> rampAxis() const;
};

/// A mask as a conjunction.
struct Conditions {
  /// For each axis, the bounds that i must be at least, and below.
  std::vector<std::vector<Polynomial>> begins;
  std::vector<std::vector<Polynomial>> ends;
  std::vector<Placed> residuals;  ///< scalars too

  explicit Conditions(size_t rank) : begins(rank), ends(rank) {}
};

/// An edge idiom such as `index % n`, which keeps a ramp from passing a limit by folding it back or holding it.
struct Fold {
  int axis;
  /// The lanes from here on are the folded ones.
  Polynomial end;
  /// For `%`, a value that is positive unless the ramp starts so far below zero that it is folded there too.
  std::optional<Polynomial> margin;
};

/// Reads the structure of the address and the mask of one access.
class AffineReader {
 public:
  /// Asked whether the folded lanes can be left out. If so, the ramp is read as if it were not folded.
  using FoldHandler = std::function<bool(const Fold&)>;

  /// `out` is where a scalar can be computed that the structure needs and the function lacks.
  AffineReader(analysis::Integers& integers, ir::Builder& out, ir::Shape shape, FoldHandler acceptFold = {})
      : fn_(out.fn), integers_(integers), out_(out), shape_(std::move(shape)), acceptFold_(std::move(acceptFold)) {}

  Affine address(ir::ValueId pointer) { return read(whole(pointer)); }
  Conditions conditions(ir::ValueId mask);

 private:
  Placed whole(ir::ValueId value) const;
  Affine uniform(Polynomial value) const;
  Affine opaque(const Placed& placed) const;
  /// For narrow types, the result is right in as many low bits as the type has.
  const Affine& read(const Placed& placed);
  std::optional<Affine> readOp(const ir::Op& op, const Placed& placed);
  Affine hinted(Affine value, const ir::Op& hint, const Placed& placed);
  std::optional<Affine> readReshape(const ir::Op& op, const Placed& placed);
  std::optional<Affine> readFold(const ir::Op& op, const Placed& placed);
  /// The value itself, not just its low bits.
  Affine readExact(const Placed& placed);
  void addConditions(const Placed& mask, Conditions& conditions);
  bool addBound(const ir::Op& comparison, const Placed& mask, Conditions& conditions);

  const ir::Function& fn_;
  analysis::Integers& integers_;
  ir::Builder& out_;
  ir::Shape shape_;
  FoldHandler acceptFold_;
  std::map<Placed, Affine> known_;
  std::map<Placed, bool> seenMasks_;
  std::vector<Affine> unfolded_;
};

/// Computes the polynomial as an i64, with the terms of outer loops first so that their sum can be hoisted.
ir::ValueId materialize(ir::Builder& out, const Polynomial& polynomial, const analysis::Structure* structure = nullptr);

}  // namespace despina::passes
