#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "shared_memory.h"

namespace sim {

class Warp;
struct Mbarrier;

/// An operation that one thread has handed to the tensor cores.
struct TensorOperation {
  /// Its agent is the issuing warpgroup's, and its epoch ends with the next `tcgen05.commit`.
  Access access;
  /// Products with the same accumulator and shape have the same chain, and run in order. A copy has none, and is in
  /// order with everything.
  uint64_t chain = 0;
};

/// A block's tensor memory: 128 lanes by 512 columns of words. An address has the lane in its upper half.
///
/// Values move at once. Nobody can tell, since each cell remembers who touched it, as in `SharedMemory`, and touching
/// it again is a fault until that access is known to be over: a warp's by `tcgen05.wait`, the tensor cores' by a wait
/// on the `mbarrier` of a later `tcgen05.commit`.
///
/// The manual also asks for a `tcgen05.fence` on each side of a barrier. Triton writes none, so only a module that has
/// any is held to that.
class TensorMemory {
 public:
  static constexpr uint32_t kLanes = 128;
  static constexpr uint32_t kColumns = 512;
  static constexpr uint32_t address(uint32_t lane, uint32_t column) { return (lane << 16) + column; }

  explicit TensorMemory(const Syntax& syntax) : syntax_(syntax) {}

  void reset();
  uint32_t allocate(uint32_t columns, bool needsFences);
  void deallocate(Warp& warp, uint32_t start, uint32_t columns);
  void relinquish() { mayAllocate_ = false; }
  void checkAllIsFreed() const;

  // ---- A warp's own accesses
  uint32_t load(Warp& warp, uint32_t at);
  void store(Warp& warp, uint32_t at, uint32_t value);
  void await(Warp& warp, bool stores);
  void fenceBeforeSync(Warp& warp);
  void fenceAfterSync(Warp& warp);

  // ---- The tensor cores' accesses, on behalf of a thread of `warp`
  TensorOperation issue(Warp& warp, uint64_t chain);
  uint32_t read(Warp& warp, const TensorOperation& operation, uint32_t at);
  void write(Warp& warp, const TensorOperation& operation, uint32_t at, uint32_t value);
  /// The barrier gets its arrival only when somebody waits for it, or for a later one.
  void commit(Warp& warp, Mbarrier& barrier);

 private:
  /// A warp's access is in flight, then over but known only to that warp, then ordered like any other.
  enum class Stage : uint8_t { InFlight, Unfenced, Ordered };

  struct Touch {
    uint64_t chain = 0;
    uint32_t epoch = 0;  ///< 0: nobody
    uint32_t line = 0;
    uint8_t agent = 0;
    Stage stage = Stage::Ordered;
  };

  struct Cell {
    uint32_t value = ~0U;
    Touch writer;
    /// The last read by the tensor cores, and by each of the warps that share the lane.
    std::array<Touch, 5> readers;
  };

  struct WarpState {
    std::vector<Touch*> loads, stores, unfenced;
    History atLastFence;
  };

  /// The commits of one warpgroup.
  struct Pipe {
    uint32_t committed = 0;
    std::deque<std::function<void()>> arrivals;
  };

  Cell& cellAt(uint32_t at);
  Cell& cellInReach(const Warp& warp, uint32_t at);
  void checkOrder(Warp& warp, const Touch& earlier, const Touch& later, uint32_t at);
  void noteRead(Warp& warp, Cell& cell, const Touch& touch, Touch& reader, uint32_t at);
  void noteWrite(Warp& warp, Cell& cell, const Touch& touch, uint32_t at);

  const Syntax& syntax_;
  /// By column, then by lane. A column that is not allocated is empty.
  std::array<std::vector<Cell>, kColumns> columns_;
  std::map<uint32_t, uint32_t> allocations_;
  std::map<int, WarpState> warps_;
  std::map<int, Pipe> pipes_;
  bool mayAllocate_ = true;
  bool needsFences_ = false;
};

}  // namespace sim
