#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/polynomial.h"
#include "analysis/structure.h"

namespace despina::passes {

/// Whether the mask of the access `op` ends at `end` along `axis`.
using EndsAt = std::function<bool(ir::OpId op, int axis, const analysis::Polynomial& end)>;

/// Follows the elements of `tile` from `end` on along `axis` through all that is computed from them. If they only ever
/// reach masked-off lanes, gives the accesses that mask them off; their values then do not matter.
std::optional<std::vector<ir::OpId>> findMaskingAccesses(const ir::Function& fn, const analysis::Structure& structure,
                                                         ir::ValueId tile, int axis, const analysis::Polynomial& end,
                                                         const EndsAt& endsAt);

}  // namespace despina::passes
