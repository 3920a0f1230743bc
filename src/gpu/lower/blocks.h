#pragma once

#include <span>

#include "gpu/lower/buffers.h"

namespace despina::gpu {

/// Is shown the rest of a block, and writes as many operations from its start as the vendor has its own way for.
/// It gives their number, which is 0 for one that is left to the shared lowering.
using VendorLowering = std::function<size_t(std::span<const ir::OpId>)>;

/// Writes one role's program: its control flow, conversions and pipelines through registers here, and the rest through
/// `vendor` or `lowerOperation`.
void lowerBlocks(Role& role, Buffers& buffers, const VendorLowering& vendor);

}  // namespace despina::gpu
