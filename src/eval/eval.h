#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "despina/argument.h"
#include "despina/grid.h"
#include "ir/function.h"

namespace despina::eval {

/// A value's elements in row-major order, each as its bit pattern. A scalar has one.
using Tile = std::vector<uint64_t>;

/// The current tile of every value.
using Tiles = IdMap<ir::ValueId, Tile>;

/// The memory that may be reached through one argument.
struct Storage {
  bool isKnown = false;
  bool isReadOnly = false;
  uint64_t begin = 0;
  uint64_t end = 0;
  /// Of the tensor that starts at the argument, if they are known.
  int elementBytes = 0;
  std::span<const Pointer::Axis> axes;
};

/// A place at which someone wants to look at `values`.
struct Stop {
  ir::OpId op;
  ir::Values values;
  std::function<void(const Tiles&)> visit;
};

struct Options {
  /// Asked now and then. Once it says true, the run stops with the Error "interrupted".
  std::function<bool()> isInterrupted;
  /// Takes the lines of `print` operations. They go to standard output if this is empty.
  std::function<void(std::string_view)> print;
  std::vector<Stop> stops;

  /// Stops at a mistake with an Error; see checker.h.
  bool checks = false;
  /// Says that the storages are copies, so that an access to anything else is an Error even when not checking.
  bool isConfined = false;
  /// For those two: one for each argument.
  std::span<const Storage> storages;
  /// For checking: the offsets that are computed in 64 bits, each with the type in which its author wrote it.
  std::map<ir::ValueId, DType> widened;
  /// For checking: the loads whose masked-off lanes the author has given no value.
  std::set<ir::OpId> loadsWithoutOther;
  std::function<void(const Diagnostic&)> warn;
};

/// Runs a function plainly, one program after another in ascending order; this defines what the IR means. A program
/// that waits in a loop is set aside until the others have started. Each argument is a bit pattern, zero-extended.
/// Throws Error for a failed assertion ("assertion-failed"), for a "deadlock" if it checks, and for what it cannot run.
void run(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, const Options& options = {});

}  // namespace despina::eval
