#pragma once

#include "ir/function.h"

namespace despina::analysis {

/// Whether all the memory that the kernel can reach lies in arguments that span fewer than ir::kModerateLimit elements,
/// of the smallest type by which it is accessed. An offset that is in bounds then fits in int32, and so is fully
/// determined by its low 32 bits. False if the kernel takes a pointer from memory or makes one from an integer.
bool hasSmallTensors(const ir::Function& fn);

}  // namespace despina::analysis
