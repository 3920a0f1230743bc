#pragma once

#include "analysis/structure.h"

namespace despina::analysis {

/// Whether two pointers, scalars or tiles, might reach the same memory. They cannot if each comes from parameters
/// alone, and the launch has put those in different overlap groups.
bool mayOverlap(const ir::Function& fn, const Structure& structure, ir::ValueId first, ir::ValueId second);

}  // namespace despina::analysis
