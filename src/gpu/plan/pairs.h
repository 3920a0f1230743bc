#pragma once

#include "gpu/plan/plan.h"

namespace despina::gpu {

/// Chooses the rings that a cluster of two blocks keeps in step.
///
/// Neighbouring programs often load the same tile. Nothing needs to prove that: for each copy, a producer also works
/// out where its partner's lies. If they agree, each fetches half and has it written to both. What must be proved is
/// that both make equally many copies, so no branch or loop of the producer may depend on which program it runs.
void pairRings(const Kernel& kernel, Plan& plan);

}  // namespace despina::gpu
