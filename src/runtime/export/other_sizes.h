#pragma once

#include <span>
#include <vector>

#include "ir/function.h"

namespace despina::runtime {

/// A launch's facts, less those that a call with another batch or length would break, but with those that wide accesses
/// rest on. In `X + row * pitch + column` under `(row < rows) & (column < columns)`, `rows` loses its divisor. If no
/// such outer bound has one to lose, the inner bounds lose theirs. `inherent` facts always stay.
std::vector<ir::Facts> factsForOtherSizes(const ir::Function& fn, std::span<const ir::Facts> own,
                                          std::span<const ir::Facts> inherent);

}  // namespace despina::runtime
