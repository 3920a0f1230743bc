#pragma once

#include "frontend/emitter.h"

namespace despina::frontend {

/// A `range` as the IR wants it: for k below `count`, the variable is `start + k * step`.
struct Counting {
  Tensor count;
  Value start;
  Value step;
  DType dtype{};  ///< of the variable
  int stages = 0;

  Tensor variable(Emitter& emit, const Tensor& k) const;
};

Counting countIterations(Emitter& emit, const Composite& range);

}  // namespace despina::frontend
