#pragma once

#include <vector>

#include "despina/specialization.h"
#include "ir/function.h"

// What a launch must know about a kernel's use of memory.

namespace despina::runtime {

struct MemoryEffects {
  /// For each of the function's parameters, what is done through pointers that come from it.
  std::vector<MemoryUse> parameters;
  /// What is done through other pointers, such as those loaded from a table.
  MemoryUse elsewhere;
};

MemoryEffects memoryEffectsOf(const ir::Function& fn);

/// Whether a program may wait for another: it reads, in a loop, what another may be changing.
bool programsMayWait(const ir::Function& fn);

}  // namespace despina::runtime
