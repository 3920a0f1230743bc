#pragma once

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Chooses the rings that a cluster of two blocks keeps in step.
///
/// Neighbouring programs often load the same tile. Nothing needs to prove that: before a loop, a producer also works
/// out its partner's inputs to each load. If they agree, each fetches half and has it written to both. What must be
/// proved is that both make equally many copies, so no branch or loop of the producer may depend on which program it
/// runs.
void chooseMulticast(const AnalyzedKernel& kernel, Plan& plan);

/// The values from outside its loop through which a load depends on the program.
ir::Values programInputsOf(const AnalyzedKernel& kernel, ir::OpId load);

}  // namespace despina::gpu
