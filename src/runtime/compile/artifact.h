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

/// Has a cubin if `ptxas` can make one. Otherwise the PTX is left to the driver, which reports the fault if it is the
/// PTX's own.
GpuBinary assemble(gpu::Program program, const Target& target, const Observer& observe);

}  // namespace despina::runtime
