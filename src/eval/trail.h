#pragma once

#include <optional>
#include <span>

#include "eval/tile.h"

namespace despina::eval {

/// Follows suspect elements to their use, since a division by zero or an overflow is harmless in a lane that is masked
/// off later. They are followed through element-wise operations, changes of shape and control flow. Elsewhere the trail
/// is dropped, rather than a false alarm risked, unless its reach says otherwise.
class Trail {
 public:
  /// `WholeTiles` adds reductions, scans, histograms and products.
  enum class Reach : uint8_t { Elements, WholeTiles };

  Trail(const ir::Function& fn, const Tiles& tiles, Reach reach = Reach::Elements)
      : fn_(fn), tiles_(tiles), reach_(reach) {}

  /// To be called after each operation but a branch or a loop.
  void follow(const ir::Op& op);
  void carry(std::span<const ir::ValueId> targets, std::span<const ir::ValueId> sources);
  /// Blames `culprit` for one element of its result, unless an earlier operation is to blame already.
  void blame(ir::OpId culprit, int64_t position);
  /// The same for each element at which `mask` is zero.
  void blameWhereZero(ir::OpId culprit, const Tile& mask);
  void drop();
  void clear(ir::ValueId value, int64_t position) { marks_[value][position] = 0; }

  bool touches(ir::ValueId value) const { return isStarted_ && !marks_[value].empty(); }
  std::optional<ir::OpId> culpritOf(ir::ValueId value, int64_t position) const;

 private:
  void followElements(const ir::Op& op);
  void followCombination(const ir::Op& op);
  void followProduct(const ir::Op& op);

  const ir::Function& fn_;
  const Tiles& tiles_;
  Reach reach_;
  /// Each element is 0, or one more than the id of its culprit. A tile with none may be empty.
  Tiles marks_;
  bool isStarted_ = false;
};

}  // namespace despina::eval
