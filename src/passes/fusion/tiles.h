#pragma once

#include "passes/fusion/groups.h"
#include "passes/fusion/placement.h"

namespace despina::passes::fusion {

/// A tile of the fused kernel: member `g` has `value + g * drift` in its part of it.
///
/// A longer `iota` has the drift `-B`, since each member should count from 0 again, and `id * B` has the drift `B`.
/// Their sum has none, and so is just the index that an author would have written for a larger tile.
struct FusedTile {
  ir::ValueId value = ir::kNoValue;
  Steps drift;
  /// For pointers: whether only the low 32 bits of their index are right, since it may have wrapped in growing longer.
  bool mayHaveWrapped = false;
};

/// Builds tiles that hold a whole group's.
class GroupTiles {
 public:
  /// `leader` gives the leader's scalars.
  GroupTiles(const Variation& variation, const Group& group, Extents extents, Lookup leader)
      : variation_(variation), fn_(variation.source.fn), group_(group), extents_(extents), leader_(std::move(leader)) {}

  ir::Type enlarged(ir::Type type, Placement placement) const;

  /// Which member each element belongs to, in one direction. The shape is an enlarged one, here and below.
  ir::ValueId memberAt(ir::Builder& out, const ir::Shape& shape, Placement placement, int direction) const;
  /// Which elements belong to members that the group has.
  ir::ValueId isPresent(ir::Builder& out, const ir::Shape& shape, Placement placement) const;
  /// The tile with its drift added in.
  ir::ValueId settle(ir::Builder& out, const FusedTile& tile, Placement placement) const;
  /// Gives each member a copy of a tile that they share in some of the directions.
  ir::ValueId replicate(ir::Builder& out, ir::ValueId tile, Placement has, Placement wanted) const;

  /// Says which elements of a load may be read.
  using Masker = std::function<ir::ValueId(ir::Builder&, const ir::Shape&, Placement)>;
  /// Fills each member's part with its own value of a scalar of the source.
  FusedTile spread(ir::Builder& out, ir::ValueId scalar, const ir::Shape& shape, Placement placement,
                   const Masker& mayRead) const;

  /// Applies an element-wise operation of the source, passing drift on where that gives the same values.
  FusedTile apply(ir::Builder& out, const ir::Op& op, std::vector<FusedTile> operands, Placement placement) const;
  /// The addresses of an access.
  ir::ValueId addressesOf(ir::Builder& out, const FusedTile& pointers, Placement placement) const;

 private:
  std::optional<Steps> driftOf(const ir::Op& op, const std::vector<FusedTile>& operands) const;
  bool growsWithoutWrapping(ir::ValueId original, const Steps& drift) const;
  std::optional<Polynomial> splatted(ir::ValueId original) const;

  const Variation& variation_;
  const ir::Function& fn_;
  const Group& group_;
  Extents extents_;
  Lookup leader_;
};

}  // namespace despina::passes::fusion
