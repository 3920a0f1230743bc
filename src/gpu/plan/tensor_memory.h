#pragma once

#include <map>
#include <vector>

#include "gpu/analysis/kernel.h"
#include "gpu/layout.h"

// Blackwell's tensor cores keep their sums in tensor memory: 128 lanes by 512 columns of words for each multiprocessor.
// A row of a tile goes to a lane, and further rows to further columns. A warp reaches only its own quarter of the
// lanes.
//
//     lanes       0-15    16-31  |  32-47   48-63  |  ...
//     128 rows    0-15    16-31  |  32-47   48-63  |         warp 0 | warp 1 | ...
//      64 rows    0-15           |  16-31          |
//
// The threads move tiles in the fragments of `mma.sync`, 16 lanes at a time, so layouts are much as for `wgmma`.
// Block scales go four to a word, and 32 rows to a column, with a copy in each quarter.

namespace despina::gpu {

struct Plan;

/// A place in tensor memory, for one tile at a time.
struct TensorBuffer {
  enum class Use : uint8_t { Sums, LeftOperand, Scales };

  Use use = Use::Sums;
  /// In which the threads store and load it.
  Layout layout;
  /// From index to lane, in the upper half of an address, and column. The bits within a word contribute nothing.
  IndexMap addresses;
  /// With two, a loop's dots take turns at them, so that the threads fill one while the last dot still reads the other.
  int slots = 1;

  static constexpr int kLaneShift = 16;

  /// For a tile whose `rowAxis` goes along the lanes.
  static TensorBuffer of(Use use, const ir::Type& type, int rowAxis, Layout layout);
  int slotColumns() const;
  int columns() const { return slots * slotColumns(); }

  bool operator==(const TensorBuffer& other) const {
    return use == other.use && layout == other.layout && addresses.bits == other.addresses.bits;
  }
};

/// Between a tile's registers and a buffer.
struct TensorMove {
  ir::ValueId value;
  int buffer = 0;
};

/// What lives in tensor memory, and when the threads move it.
///
/// A dot's result is *resident*: it is made there, and loaded only when something needs it in registers. So is a sum
/// that a loop carries from dot to dot. A chain of them shares one buffer, so a matmul stores its zeros before the loop
/// and loads its sums after it. Attention's loop also loads them, rescales them and stores them again.
struct TensorMemoryPlan {
  std::vector<TensorBuffer> buffers;
  /// The buffer of each resident value.
  std::map<ir::ValueId, int> homes;
  /// What must be moved before each operation; the loads come first.
  std::multimap<ir::OpId, TensorMove> loads;
  std::multimap<ir::OpId, TensorMove> stores;

  /// -1 unless the value is resident.
  int homeOf(ir::ValueId value) const { return homes.contains(value) ? homes.at(value) : -1; }
};

/// Gives the dots that were planned for `tcgen05` their buffers, and places the moves.
void planTensorMemory(const AnalyzedKernel& kernel, Plan& plan);

}  // namespace despina::gpu
