#pragma once

#include <functional>

#include "analysis/structure.h"

namespace despina::passes {

/// Whether the mask of the access `op` cuts off the lanes in question, which lie along `axis` there.
using CutsOff = std::function<bool(ir::OpId op, int axis)>;

/// Follows the last elements of `tile` along `axis` through all that is computed from them, and says whether they only
/// ever reach masked-off lanes, so that their values do not matter. Where they begin depends on `inputs`.
bool areLastLanesUnobserved(const ir::Function& fn, const analysis::Structure& structure, ir::ValueId tile, int axis,
                            const ir::Values& inputs, const CutsOff& cutsOff);

}  // namespace despina::passes
