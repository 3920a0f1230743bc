#pragma once

#include "runtime/launch/executable.h"

namespace despina::runtime {

/// The target of the GPU that the options emulate.
Target emulatedTarget(const CompileOptions& options);

/// Readies the CPU's job for running in the GPU's place.
void prepareToStandIn(Job& job);

/// Has the code, the resources and the limits of `gpuJob`, and runs in its place what `makeOnHost` gives. That
/// is made second, so that the GPU's errors come first.
std::unique_ptr<Executable> makeEmulated(Job gpuJob, const std::function<std::unique_ptr<Executable>()>& makeOnHost);

}  // namespace despina::runtime
