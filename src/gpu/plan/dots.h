#pragma once

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Chooses each dot's unit, layouts and the places of its operands, adding the buffers that this takes. Also notes
/// which staged loads are still needed in registers.
void planDots(const AnalyzedKernel& kernel, Plan& plan);

/// The axis along which an operand in shared memory is contiguous, if it is laid out there as `wgmma` can read it.
std::optional<int> majorAxis(const ir::Function& fn, const Plan& plan, const DotPlan::Side& side);

/// From an index in the result to the index of the side's element at depth 0.
IndexMap resultToSide(const ir::Shape& result, const ir::Shape& operand, const DotPlan::Side& side);

}  // namespace despina::gpu
