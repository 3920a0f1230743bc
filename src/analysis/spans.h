#pragma once

#include "despina/grid.h"
#include "ir/function.h"

namespace despina::analysis {

/// A larger constant is not taken for the size of a tile.
inline constexpr int64_t kLargestBlock = 1 << 20;

/// Whether all the memory that the kernel can reach lies in arguments that span fewer than ir::kModerateLimit elements,
/// of the smallest type by which it is accessed. An offset that is in bounds then fits in int32, and so is fully
/// determined by its low 32 bits. False if the kernel takes a pointer from memory or makes one from an integer.
bool hasSmallTensors(const ir::Function& fn);

/// The largest grid in which no int32 offset of the form `program_id * BLOCK + ...` overflows. In a larger one it would
/// wrap, and so pass its own mask, however small the tensors are.
Grid largestSafeGrid(const ir::Function& fn);

}  // namespace despina::analysis
