#pragma once

// Runs neighbouring programs as one, with larger tiles, so that what they share is loaded once. A small dot is bound by
// the cache whatever its schedule, and only sharing between programs gets past that.
//
//     variation   how each value differs among neighbours, as proved or as guessed
//     placement   along which axis of each tile the members of a group lie
//     choice      which neighbours, how many, and whether it pays
//     groups      which programs a block runs together; `agreement` tests the guesses
//     enlarge     the kernel's body for a group; `tiles` does the arithmetic

#include <functional>
#include <string>

#include "despina/grid.h"
#include "ir/function.h"

namespace despina::passes {

/// What a back end wants of its dots.
struct FusionTarget {
  /// With fewer rows, a dot misses the best instruction.
  int leastRows = 0;
  int mostRows = 0;
  int mostColumns = 0;
  /// What fits in one block: the elements of its sums, and the bytes that one iteration loads.
  int mostSums = 0;
  int mostBytesPerIteration = 0;
  /// How many blocks run at once.
  int processors = 0;

  using DotTest = std::function<bool(const ir::Function&, const ir::Op&)>;
  DotTest gainsFromLargerTiles;
  /// Whether each element of the dot would have the same bits as part of a larger one.
  DotTest roundsAlikeWhenLarger;
  /// How many groups each processor must get for a larger dot to pay. If empty, the bytes that are saved decide.
  std::function<double(const ir::Shape& original, const ir::Shape& fused)> leastWaves;
};

struct Fusion {
  /// The result of the main dot in the fused kernel; empty if the programs are not fused.
  ir::Shape tile;
  /// The most programs in a group.
  int members = 1;
  /// A smaller grid is better left as it is. 0 if that could change a result's bits, so that all grids must be fused.
  int64_t leastPrograms = 0;
  /// Launch one block for so many programs along each axis, rounding up. Unless all are 1, the function takes the
  /// grid's own three sizes as its last parameters.
  Grid programsPerBlock;
  /// What was done, or why not. Empty for a kernel with no dot in a loop.
  std::string remark;

  bool isFused() const { return !tile.empty(); }
};

/// What `fusePrograms` would try, found with less work. It lacks `programsPerBlock`.
Fusion planFusion(const ir::Function& fn, const FusionTarget& target);

/// Expects a simplified function whose accesses have no boxes yet, and whose loops carry no addresses.
Fusion fusePrograms(ir::Function& fn, const FusionTarget& target, bool isGridLarge);

/// Whether some matrix that is loaded as a box, or by rows, has lost that structure by fusion. Both have their boxes.
bool scattersMore(const ir::Function& fused, const ir::Function& original);

}  // namespace despina::passes
