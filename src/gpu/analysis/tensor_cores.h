#pragma once

#include "ir/function.h"

namespace despina::gpu {

inline constexpr int kWgmmaRows = 64;
inline constexpr int kMmaRows = 16;
inline constexpr int kMmaColumns = 8;
/// Every tensor-core instruction goes this deep.
inline constexpr int kDepthBytes = 32;
inline constexpr int kTensorMemoryLanes = 128;
inline constexpr int kTensorMemoryColumns = 512;

/// Whether the dot's types and sizes allow `mma.sync`.
bool fitsMma(const ir::Function& fn, const ir::Op& dot);

/// How many elements of each operand a lane gives to one MFMA; 0 if there is none for the dot's types.
int mfmaElements(const ir::Function& fn, const ir::Op& dot);
/// Whether the dot's types and sizes allow an MFMA of 16 by 16. With fewer rows or columns, lanes hold copies.
bool fitsMfma(const ir::Function& fn, const ir::Op& dot);

/// Whether they allow `wgmma`, with the result's axis `rowAxis` as the instruction's rows.
bool fitsWgmma(const ir::Function& fn, const ir::Op& dot, int rowAxis);

/// Whether `tcgen05` takes the dot wherever `wgmma` would: its operands are floats, and its sums fit in tensor memory.
bool suitsTcgen05(const ir::Function& fn, const ir::Op& dot);

/// Whether `tcgen05` can apply the dot's block scales, with the result's axis `rowAxis` as the instruction's rows.
bool fitsScaledTcgen05(const ir::Function& fn, const ir::Op& dot, int rowAxis);

/// The columns of tensor memory that a tile takes, with `rowAxis` along the lanes.
int64_t tensorColumnsOf(const ir::Type& tile, int rowAxis);

/// Whether the dot is the sum of three in tf32: of its operands' leading bits, and of each one's rest by the other's.
bool isTf32x3(const ir::Function& fn, const ir::Op& dot);
inline constexpr uint32_t kTf32Mask = 0xFFFFE000;

}  // namespace despina::gpu
