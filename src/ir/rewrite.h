#pragma once

#include <functional>

#include "ir/builder.h"

namespace despina::ir {

/// Calls `visit` for each operation, before those in its regions, with a builder that inserts in front of it.
void forEachOp(Function& fn, const std::function<void(OpId, Builder&)>& visit, BlockId block = Function::body());

/// Makes `op` give `value` as its one result, so that its uses need not change. Simplifying then removes it.
void forward(Op& op, ValueId value);

}  // namespace despina::ir
