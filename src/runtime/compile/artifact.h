#pragma once

#include <string>

#include "runtime/compile/gpu_binary.h"
#include "runtime/compile/pipeline.h"

// From a Job to its code, with no device.

namespace despina::runtime {

/// Names the code: equal only if everything that went into it is.
std::string hashOf(const Job& job);

/// An object file, or a serialised GpuBinary. It comes from the disk cache, or is left there.
std::string codeOf(const Job& job);

/// NVIDIA's has no image unless `ptxas` can make one. The PTX is then left to the driver, which reports the fault if it
/// is the PTX's own.
GpuBinary assemble(gpu::Program program, const Target& target, const Observer& observe);

/// Compiles afresh, for every form that the code has.
void showGpuForms(const Job& job, const Observer& observe);

}  // namespace despina::runtime
