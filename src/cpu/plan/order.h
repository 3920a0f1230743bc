#pragma once

#include <vector>

#include "analysis/structure.h"

namespace despina::cpu {

/// The operations as they stand in the text, numbered; those in the regions of a `reduce` or `scan` are left out.
class Order {
 public:
  Order(const ir::Function& fn, const analysis::Structure& structure);

  const std::vector<ir::OpId>& ops() const { return ops_; }
  int position(ir::OpId op) const { return positions_[op]; }
  /// The position of the last operation in its regions, or else its own.
  int end(ir::OpId op) const { return ends_[op]; }

  /// Whether the scalar could be worked out just before `op`, even though it may be defined later.
  bool isComputableAt(ir::ValueId scalar, ir::OpId op) const;

 private:
  void number(ir::BlockId block);
  int positionOf(ir::ValueId value) const;

  const ir::Function& fn_;
  const analysis::Structure& structure_;
  std::vector<ir::OpId> ops_;
  IdMap<ir::OpId, int> positions_;
  IdMap<ir::OpId, int> ends_;
  /// For each scalar, the last to be defined of the values that it needs and that cannot be worked out early.
  IdMap<ir::ValueId, ir::ValueId> latestInputs_{ir::kNoValue};
};

/// Whether the operation makes a scalar from scalars alone, so that it can be repeated anywhere.
bool isScalarArithmetic(const ir::Function& fn, const ir::Op& op);

}  // namespace despina::cpu
