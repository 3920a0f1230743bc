#pragma once

#include "despina/kernel.h"
#include "helpers.h"

namespace despina::python {

/// Keeps DLPack capsules until a GPU has finished the launch that was just queued.
void keepUntilDone(nb::object capsules, const LaunchOptions& launch);

/// Drops those whose launches are over.
void releaseFinishedCapsules();

/// Adds `view_dlpack` to the module.
void bindDLPack(nb::module_& module);

}  // namespace despina::python
