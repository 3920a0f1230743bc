#pragma once

#include "ir/function.h"

namespace despina::passes {

/// Puts each access in box form (see ir/access.h): whatever is affine in its address, and rectangular in its mask,
/// becomes a stride and two bounds per axis. The back ends then need no tiles of pointers for it.
///
/// A load that stays in bounds by `index % n` becomes a box that ends at n, if the lanes beyond are never stored.
/// `fusedPrograms` is the most tiles of the author's that lie end to end in one of the function's.
void recoverBoxes(ir::Function& fn, int fusedPrograms);

}  // namespace despina::passes
