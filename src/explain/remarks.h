#pragma once

#include "explain/explanation.h"
#include "gpu/gpu.h"
#include "passes/fusion/fusion.h"

namespace despina::explain {

/// What each back end makes of an optimised function. Both throw Error if it cannot be compiled.
Remarks remarkOnCpu(const ir::Function& fn, const std::string& processor);
Remarks remarkOnGpu(const ir::Function& fn, gpu::Options options);

Remark remarkOnFusion(const passes::Fusion& fusion);

/// What only the assembler knows.
Remark remarkOnRegisters(int registers, int spilledBytes);

}  // namespace despina::explain
