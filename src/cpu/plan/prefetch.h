#pragma once

#include <map>

#include "cpu/plan/fusion.h"

namespace despina::cpu {

/// For an operation that has a loop nest, the loads whose next tiles that nest is to prefetch.
using PrefetchPlan = std::map<ir::OpId, std::vector<ir::OpId>>;

/// Gives each plain box load to the busiest nest of its size, from the one that first reads it on. A block with
/// a `dot` is left to the micro-kernel.
PrefetchPlan planPrefetching(const ir::Function& fn, const Order& order, const Fusion& fusion);

}  // namespace despina::cpu
