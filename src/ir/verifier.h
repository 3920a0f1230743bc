#pragma once

#include "ir/function.h"

namespace despina::ir {

/// Throws InternalError, with the fault marked on the printed function, unless:
///
/// - the parameters are scalars, in step with the body's arguments, and the body yields nothing;
/// - every block ends in its only `yield`, and no operation or block appears twice;
/// - every operand is defined earlier in its block or in a block around it, and every result knows its operation;
/// - operands, results and regions have the numbers and types that ops.def and access.h give them;
/// - each operation has the attributes that ops.def names, and fields that are only for others keep their defaults;
/// - the region of a `reduce` or `scan` holds only scalar constants and element-wise operations on its own values.
void verify(const Function& fn);

}  // namespace despina::ir
