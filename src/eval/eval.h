#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "despina/grid.h"
#include "ir/function.h"

namespace despina::eval {

/// The memory that may be reached through one argument.
struct Storage {
  bool isKnown = false;
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Options {
  /// Asked now and then. Once it says true, the run stops with the Error "interrupted".
  std::function<bool()> isInterrupted;
  /// Takes the lines of `print` operations. They go to standard output if this is empty.
  std::function<void(std::string_view)> print;
  /// Stops at a mistake with the Error "out-of-bounds",  "data-race", "false-promise" or "division-by-zero".
  bool checks = false;
  /// For checking: one for each argument.
  std::span<const Storage> storages;
};

/// Runs a function plainly, one program after another in ascending order; this defines what the IR means. Each argument
/// is a bit pattern, zero-extended. Throws Error for a failed assertion ("assertion-failed") and for what it cannot
/// run.
void run(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options = {});

}  // namespace despina::eval
