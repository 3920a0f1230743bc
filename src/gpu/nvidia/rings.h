#pragma once

#include "gpu/lower/buffers.h"
#include "gpu/lower/lookahead.h"
#include "gpu/nvidia/async_copies.h"
#include "gpu/nvidia/module.h"

namespace despina::gpu::nvidia {

/// Waits until an `mbarrier` has finished the phase of that parity.
void waitForPhase(Code& code, Operand barrier, Operand phase);

/// Sets up the `mbarrier`s of the producer's rings. To be run by one thread, before the roles part.
///
/// The producer waits on a slot's "empty" barrier and signals its "full" one; the consumers do the reverse.
void initializeRings(const TileKernel& tile, Module& module);

/// Writes the operations that move tiles through the rings in shared memory, for one role.
class Rings {
 public:
  Rings(PtxModule& module, Role& role, Buffers& buffers);

  void fill(int buffer);
  void acquire(int buffer);
  void release(int buffer, Operand condition = truth(true));

  /// The producer's last step. A block must outlast the other's signals to its barriers.
  void awaitPartner();

  void startCopies(const LoadGroup& group);
  void awaitCopies(ir::OpId loop);
  void copyNext(ir::OpId loop);
  /// In place of `copyNext`, which it falls back on unless every tile takes only arithmetic and `cp.async`.
  DeferredCopies deferCopies(ir::OpId loop);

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
  Operand slotAddress(int buffer, Operand slot);
  Operand barrierAddress(int ring, Operand slot, bool isFull);
  void waitUntilEmpty(int ring);
  /// Returns true if the copy is asynchronous, and yet to finish.
  bool copyByThreads(int buffer);
  void copyAhead(ir::OpId loop, Pipeline& pipeline, Operand iteration, int distance);
  void publishToTensorCores();

  PtxModule& module_;
  Role& role_;
  Buffers& buffers_;
  Code& code_;
  const Plan& plan_;
  const SharedMemoryMap& map_;
  /// By ring: the next slot to fill or to acquire, and the next to release.
  std::vector<Cursor> heads_;
  std::vector<Cursor> tails_;
  std::map<ir::OpId, Pipeline> pipelines_;
};

}  // namespace despina::gpu::nvidia
