#pragma once

#include "gpu/lower/lookahead.h"
#include "gpu/lower/role.h"
#include "gpu/lower/shared.h"

namespace despina::gpu {

/// Where the producer's rings lie in shared memory. They come first, since they live as long as the kernel.
///
/// Each slot has two `mbarrier`s. The producer waits on "empty" and signals "full"; the computing warps do the reverse.
struct RingMap {
  struct Place {
    int slots = 0;
    int barriers = 0;
  };

  std::vector<Place> places;
  int bytes = 0;

  explicit RingMap(const Plan& plan);
  /// To be run by one thread, before the roles part.
  void initialize(const Plan& plan, Module& module) const;
};

/// Carries out the steps that move tiles through shared memory, for one role.
class Buffers {
 public:
  Buffers(Role& role, const RingMap& rings);

  void fill(int buffer);
  void acquire(int buffer);
  void release(int buffer, Operand condition = truth(true));

  /// The producer's last step. A block must outlast the other's signals to its barriers.
  void awaitPartner();

  void prime(ir::OpId loop);
  void awaitCopies(ir::OpId loop);
  void refill(ir::OpId loop);
  void drain(ir::OpId loop);

  /// A buffer that has been acquired.
  SharedTile tile(int buffer) const;

 private:
  /// A place in a ring, and how often it has wrapped round, modulo 2.
  struct Cursor {
    Operand slot;
    Operand phase;
  };

  struct Pipeline {
    std::vector<int> buffers;
    int slots = 0;
    Cursor reading;
    Cursor writing;
    Lookahead indices;
  };

  Cursor newCursor(int slot);
  void advance(const Cursor& cursor, int slots, Operand condition = truth(true));
  Operand slotAddress(int offset, int ring, Operand slot);
  Operand barrierAddress(int ring, Operand slot, bool isFull);
  void wait(Operand barrier, Operand phase);
  void waitUntilEmpty(int ring);
  /// Returns true if the copy is asynchronous, and yet to finish.
  bool copyByThreads(int buffer);
  void stageFromRegisters(int buffer);
  void copyAhead(ir::OpId loop, Pipeline& pipeline, Operand iteration, int distance);
  void publishToTensorCores();

  Role& role_;
  Code& code_;
  const Plan& plan_;
  const RingMap& rings_;
  /// By ring: the next slot to fill or to acquire, and the next to release.
  std::vector<Cursor> heads_;
  std::vector<Cursor> tails_;
  /// By buffer: its current address, and the offset of what was allocated for it.
  Operands addresses_;
  std::vector<int> offsets_;
  std::map<ir::OpId, Pipeline> pipelines_;
};

}  // namespace despina::gpu
