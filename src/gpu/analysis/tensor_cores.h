#pragma once

#include "ir/function.h"

namespace despina::gpu {

inline constexpr int kWgmmaRows = 64;
inline constexpr int kMmaRows = 16;
inline constexpr int kMmaColumns = 8;
/// Every tensor-core instruction goes this deep.
inline constexpr int kDepthBytes = 32;

/// Whether the dot's types and sizes allow `mma.sync`.
bool fitsMma(const ir::Function& fn, const ir::Op& dot);

/// Whether they allow `wgmma`, with the result's axis `rowAxis` as the instruction's rows.
bool fitsWgmma(const ir::Function& fn, const ir::Op& dot, int rowAxis);

/// Whether the dot is the sum of three in tf32: of its operands' leading bits, and of each one's rest by the other's.
bool isTf32x3(const ir::Function& fn, const ir::Op& dot);
inline constexpr uint32_t kTf32Mask = 0xFFFFE000;

}  // namespace despina::gpu
