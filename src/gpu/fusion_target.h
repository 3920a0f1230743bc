#pragma once

#include "gpu/gpu.h"
#include "passes/fusion/fusion.h"

namespace despina::gpu {

/// The tiles that fusing programs should aim for; nothing if this chip or this launch is to get none.
std::optional<passes::FusionTarget> fusionTargetFor(const Options& options, int multiprocessors);

/// The author's hints were for a smaller tile.
Options withHintsFor(const passes::Fusion& fusion, Options options);

}  // namespace despina::gpu
