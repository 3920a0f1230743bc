#pragma once

#include "gpu/lower/buffers.h"

namespace despina::gpu::amd {

/// Computes a dot by MFMA instructions; plan/mfma.h draws their fragments.
Tile lowerMfma(Role& role, const Buffers& buffers, ir::OpId dot);

}  // namespace despina::gpu::amd
