#pragma once

#include "despina/grid.h"
#include "eval/trace.h"
#include "explain/explanation.h"

namespace despina::explain {

/// Traces a launch of an optimised function. Gives its work and its pictures, and remarks on lanes that are masked off.
Run measureWork(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid,
                std::span<const eval::Storage> storages, Remarks& remarks);

/// Lays a tensor out in rows, as its patches suggest, in at most so many cells. It has `elements`, or 0 if unknown.
Picture draw(std::span<const eval::Patch> patches, int64_t elements, int64_t mostRows, int64_t mostColumns);

}  // namespace despina::explain
