#pragma once

#include <map>
#include <optional>

#include "analysis/integers.h"

namespace despina::analysis {

/// How a tile behaves within each aligned group of neighbours along one axis.
struct Run {
  /// Each element exceeds the one before it by this much (bytes, for pointers).
  int64_t step = 0;
  /// A power of two that divides the group's first element.
  int64_t divisor = 1;
};

/// Finds the short regular runs in tiles that are not affine as a whole, such as `i % 64` or `i // 2`, so that they can
/// still be accessed a vector at a time.
class Runs {
 public:
  /// `length`, the size of a group, is a power of two.
  Runs(const ir::Function& fn, Integers& integers, int64_t length) : fn_(fn), integers_(integers), length_(length) {}

  std::optional<Run> along(ir::ValueId value, int axis);

 private:
  std::optional<Run> derive(const ir::Op& op, int axis);
  std::optional<Run> deriveFromRamp(const ir::Op& op, int axis);
  int64_t multipleOf(const ir::Op& hint, int axis) const;
  bool isNonNegative(ir::ValueId value);

  const ir::Function& fn_;
  Integers& integers_;
  int64_t length_;
  std::map<std::pair<ir::ValueId, int>, std::optional<Run>> known_;
};

}  // namespace despina::analysis
