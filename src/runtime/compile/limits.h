#pragma once

#include <functional>

#include "ir/function.h"

namespace despina::runtime {

/// Runs passes or a back end on `fn`, unless it has more accesses, products, reductions, branches and loops than they
/// can weigh against each other in good time. They recurse along chains of values, so a long function gets a thread
/// with a stack to match.
void withRoomFor(const ir::Function& fn, const std::function<void()>& work);

}  // namespace despina::runtime
