#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "gpu/lower/threads.h"
#include "gpu/plan/collectives.h"

namespace despina::gpu {

/// Several tiles in one layout that are reduced or scanned together.
struct Collective {
  CollectivePlan plan;
  Operand scratch;
  std::vector<Tile> tiles;
  std::vector<DType> dtypes;
  ir::Shape shape;
  int axis = 0;
  /// Takes one element of each tile from the left, and one from the right.
  std::function<Operands(const Operands&, const Operands&)> combine;
  /// Set for a plain sum, maximum and the like, which also commute.
  std::optional<Operand> identity;
};

/// Every thread that held a part has the result, except where the plan scatters it among them.
std::vector<Tile> reduce(Threads& threads, const Collective& collective);

/// Scans each thread's runs of neighbours, then works up through the axis's other bits, wherever they lie, to find what
/// comes before each run.
std::vector<Tile> scan(Threads& threads, const Collective& collective, bool reverse);

}  // namespace despina::gpu
