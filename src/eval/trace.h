#pragma once

#include <chrono>

#include "eval/eval.h"

namespace despina::eval {

/// Rows of neighbouring elements that one access of one program covers, its masked-off lanes included.
struct Patch {
  struct Interval {
    int64_t begin = 0;
    int64_t end = 0;

    int64_t size() const { return end - begin; }
    auto operator<=>(const Interval&) const = default;
  };

  int64_t program = 0;  ///< counted with the grid's first axis fastest
  int parameter = 0;
  int elementBytes = 0;
  bool writes = false;
  /// In elements: from the argument to the first, and from one row to the next, even if that is in another patch.
  int64_t start = 0;
  int64_t pitch = 0;
  int64_t rows = 1;
  int64_t columns = 1;
  Interval liveRows;
  Interval liveColumns;

  bool isLive() const { return liveRows.size() > 0 && liveColumns.size() > 0; }
};

/// What a launch does, or a sample of its programs if it is long.
struct Trace {
  struct Lanes {
    double all = 0;
    double live = 0;
  };

  int64_t programs = 0;
  /// Each program's lie together.
  std::vector<Patch> patches;
  std::map<ir::OpId, Lanes> accesses;
  /// On floats, or in a `dot`. Masked-off lanes count, except where a `dot` takes them from a box.
  double operations = 0;
};

/// Works out only addresses, masks and control flow, and writes nothing, so it is quick and can come before the real
/// launch. `fn` is best optimised, since a box is traced as a whole. It stops after `budget`, or at a program that
/// cannot be followed.
Trace trace(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid, std::span<const Storage> storages,
            std::chrono::milliseconds budget);

/// False if no address, mask or branch depends on memory, which then need not be there to be traced.
bool tracingReadsMemory(const ir::Function& fn);

}  // namespace despina::eval
