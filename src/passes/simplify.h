#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Folds constants and identities, merges duplicates, and resolves control flow whose outcome is known. It also moves
/// broadcasts after the element-wise operations that use them, so that each is computed on as few axes as it varies
/// along. Nothing later does this for the GPU, where there is no LLVM. Leaves dead operations behind.
void simplify(ir::Function& fn);

}  // namespace despina::passes
