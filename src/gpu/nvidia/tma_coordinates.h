#pragma once

#include <array>

#include "gpu/analysis/tma_box.h"
#include "gpu/lower/role.h"
#include "gpu/nvidia/module.h"

namespace despina::gpu::nvidia {

/// Where a box's first element lies in its tensor map.
struct TmaCoordinates {
  /// The column, the row, and any others.
  Operands start;
  /// Whether the map gives just what the box asks for. A map that wraps always does.
  Operand isExact = truth(true);

  /// With `isInLoop`, the address is summed again from its terms, so that those that do not change can leave the loop.
  static TmaCoordinates of(PtxModule& module, Role& role, ir::OpId access, const TmaBox& box, bool isInLoop);

  /// Those of the part of the box that starts there.
  Operands at(Code& code, Operand column, Operand row) const;
};

/// Whether the access's mask holds, and the box is not empty along an axis of size 1.
Operand isBoxLive(Role& role, ir::OpId access);

}  // namespace despina::gpu::nvidia
