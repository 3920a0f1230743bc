#pragma once

#include "gpu/lower/role.h"

namespace despina::gpu {

/// One of a thread's elements of an operand of `print`.
struct PrintedElement {
  int operand = 0;
  DType dtype{};
  /// The tile's, before padding.
  ir::Shape shape;
  Operands coordinates;
  Operand value;
  /// False in padding, and in all but one of the threads that hold the element.
  Operand isShown;
};

void forEachPrintedElement(Role& role, const ir::Op& op, const std::function<void(const PrintedElement&)>& show);

/// Whether this thread is to report that the `assert` fails.
Operand assertionFails(Role& role, const ir::Op& assertion);

}  // namespace despina::gpu
