#pragma once

#include "cpu/plan/order.h"

namespace despina::cpu {

inline constexpr int kNoAxis = -1;

/// The last axis longer than 1, along which a row-major buffer's elements are neighbours.
int innermostAxis(const ir::Shape& shape);

/// The axis along which a memory operation's elements are neighbours, or kNoAxis.
int contiguousAxis(const ir::Function& fn, const ir::Op& access);

/// Decides which tiles are *kept*: computed where they stand, into a buffer. All others are *fused*: they have no code
/// of their own, and each loop that needs an element computes it there and then.
///
/// A tile is fused if just one loop reads each element just once, or if it is about as cheap to compute again as to
/// read back. A load is fused only if nothing that may write its memory comes before its last reader is done.
class Fusion {
 public:
  Fusion(const ir::Function& fn, const analysis::Structure& structure, const Order& order);

  /// Scalars always are.
  bool isKept(ir::ValueId value) const { return plans_[value].isKept; }
  /// The positions of the first and the last operation to read it, directly or through fused tiles.
  int firstRead(ir::ValueId value) const { return plans_[value].readers.first; }
  int lastRead(ir::ValueId value) const { return plans_[value].readers.last; }
  /// The axis along which computing the tile reads consecutive memory, or kNoAxis if it makes no difference.
  int grain(ir::ValueId value) const { return plans_[value].grain; }
  /// The same for a loop that uses the tile, and so reads its buffer if it is kept.
  int grainAsOperand(ir::ValueId value) const;
  /// Roughly how many instructions it takes to have an element of each of the tiles.
  int weigh(ir::Values tiles) const;

 private:
  static constexpr int64_t kNoLoop = -1;
  static constexpr int64_t kManyLoops = -2;

  struct Readers {
    int64_t loop = kNoLoop;  ///< names the one loop nest that reads the value
    int first = INT32_MAX;
    int last = -1;
    int depth = 0;             ///< of the fused operations in between
    bool isBroadcast = false;  ///< elements are read many times by one nest
    bool isInLoop = false;     ///< by a nest inside a `for` or `while` that the value is outside
  };

  struct Plan {
    bool isKept = false;
    int cost = 1;  ///< of computing an element from nothing but buffers that must exist
    int grain = kNoAxis;
    Readers readers;
  };

  void estimate(const ir::Op& op);
  void findGrain(const ir::Op& op);
  void decide(ir::OpId id);
  bool canFuse(ir::OpId id, const Plan& plan) const;
  bool isOverwritten(ir::OpId load, const Readers& readers) const;
  void addReaders(ir::ValueId value, ir::OpId user, Readers readers);

  const ir::Function& fn_;
  const analysis::Structure& structure_;
  const Order& order_;
  IdMap<ir::ValueId, Plan> plans_;
  std::vector<int> writes_;  ///< positions, ascending
};

}  // namespace despina::cpu
