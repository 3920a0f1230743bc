#pragma once

#include <vector>

#include "ir/function.h"

namespace despina::analysis {

struct Use {
  ir::OpId op;
  int operand;
};

/// Who uses each value, and what lies within what: a snapshot of the links that the IR itself does not keep.
class Structure {
 public:
  explicit Structure(const ir::Function& fn);

  const std::vector<Use>& uses(ir::ValueId value) const { return uses_[value]; }
  ir::BlockId blockOf(ir::OpId op) const { return opBlocks_[op]; }
  ir::BlockId blockOf(ir::ValueId value) const { return valueBlocks_[value]; }
  /// The operation that `block` is a region of; kNoOp for the function's body.
  ir::OpId ownerOf(ir::BlockId block) const { return owners_[block]; }
  ir::OpId parentOf(ir::OpId op) const { return ownerOf(blockOf(op)); }

  /// Whether it lies, at any depth, in one of the regions of `outer`.
  bool isWithin(ir::BlockId block, ir::OpId outer) const;
  bool isWithin(ir::OpId op, ir::OpId outer) const { return isWithin(blockOf(op), outer); }
  bool isWithin(ir::ValueId value, ir::OpId outer) const { return isWithin(blockOf(value), outer); }

  /// How many loops enclose the definition.
  int loopDepth(ir::ValueId value) const { return depths_[blockOf(value)]; }

  /// For a result or a region's argument of `if`, `for` or `while`: the values that flow into it.
  ir::Values sources(ir::ValueId value) const;
  /// For a use by such an operation, or by the `yield` of one: the arguments and results that the value flows into.
  ir::Values destinations(Use use) const;

 private:
  void record(ir::BlockId block, int depth);

  const ir::Function& fn_;
  IdMap<ir::ValueId, std::vector<Use>> uses_;
  IdMap<ir::OpId, ir::BlockId> opBlocks_;
  IdMap<ir::ValueId, ir::BlockId> valueBlocks_;
  IdMap<ir::BlockId, ir::OpId> owners_{ir::kNoOp};
  IdMap<ir::BlockId, int> depths_;
};

}  // namespace despina::analysis
