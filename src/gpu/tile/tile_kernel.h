#pragma once

#include <map>
#include <optional>
#include <vector>

#include "gpu/plan/conversion.h"
#include "gpu/plan/layouts.h"
#include "gpu/plan/tma_stores.h"

// The tile IR: the kernel once for each role, with asynchrony, changes of layout and barriers spelt out as the
// operations of `Family::Schedule`. It is an `ir::Function`, so the printer, the reader and the verifier serve it too.
// The kernel's own operations and values keep their ids, so the plan and the analyses hold for it as they are.
//
// The consumer of a matmul, whose two buffers a producer fills:
//
//     for %count, %zero (%k, %sum) {
//       acquire buffer=0
//       acquire buffer=1
//       %next = dot %a, %b, %sum          only starts
//       await_dots pending=1              the dot of the iteration before has finished,
//       release %k buffer=0               so its slots go back, unless this is iteration 0
//       release %k buffer=1
//       yield %next
//     }
//     await_dots pending=0

namespace despina::gpu {

/// What one group of warps runs. The roles run side by side, and meet only at the rings' `mbarrier`s.
struct RoleProgram {
  ir::Function fn;
  int warps = 0;
  /// An operation that does not run where it stands is rematerialised wherever its result is needed, in the layout that
  /// is needed there; or it is a load that a pipeline has made already.
  IdMap<ir::OpId, bool> runsInPlace{true};

  /// Makes an operation of the schedule, which no block lists yet.
  ir::OpId add(ir::OpKind kind, ir::LocationId location, ir::Attributes attributes = {}, ir::Values operands = {});
};

/// Loads that a pipeline issues together.
struct LoadGroup {
  /// kNoOp for loads that only move to the top of their block.
  ir::OpId loop = ir::kNoOp;
  std::vector<ir::OpId> loads;

  bool operator==(const LoadGroup&) const = default;
};

/// Bytes of shared memory, or columns of tensor memory.
struct Interval {
  int begin = 0;
  int end = 0;

  bool overlaps(const Interval& other) const { return begin < other.end && other.begin < end; }
  auto operator<=>(const Interval&) const = default;
};

/// Where everything lies in shared memory.
struct SharedMemoryMap {
  /// A ring that the producer fills. Each slot has two `mbarrier`s, "full" and "empty"; all the "full" ones come first.
  struct ProducerRing {
    int slots = 0;
    int barriers = 0;
  };

  /// In step with the plan's rings.
  std::vector<ProducerRing> rings;
  /// For `tcgen05`: the ring of `mbarrier`s at which dots arrive, and the word that says where tensor memory starts.
  int dotBarriers = 0;
  int tensorMemoryStart = 0;
  int tmaStaging = 0;
  /// The buffers that the consumers fill, with all their slots.
  std::map<int, Interval> buffers;
  /// What an operation needs only while it runs.
  std::map<ir::OpId, Interval> scratch;
  int bytes = 0;

  static constexpr int kMbarrierBytes = 8;

  /// With the producer's rings placed. They come first, since they live as long as the kernel.
  explicit SharedMemoryMap(const Plan& plan);
};

/// As many `mbarrier`s tell when dots by `tcgen05` have finished.
inline constexpr int kMostDotsInFlight = 4;

/// Where everything lies in tensor memory.
struct TensorMemoryMap {
  /// In step with the plan's buffers.
  std::vector<Interval> buffers;
  /// What the block allocates: a power of two.
  int columns = 0;
};

struct TileKernel {
  /// Starts as the kernel itself, for the consumers alone.
  TileKernel(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, TmaStores tmaStores);

  const AnalyzedKernel& kernel;
  const Plan& plan;
  const Layouts& layouts;
  TmaStores tmaStores;

  RoleProgram consumer;
  std::optional<RoleProgram> producer;
  /// What the attribute `group` counts in.
  std::vector<LoadGroup> groups;
  /// For a `dot` by `wgmma`: the carried value whose registers it adds to in place.
  std::map<ir::OpId, ir::ValueId> accumulators;
  /// For each `convert`.
  std::map<ir::OpId, Conversion> conversions;
  SharedMemoryMap shared;
  TensorMemoryMap tensorMemory;
  bool usesPingPong = false;

  /// The group's number. It is added if it is new.
  int numberOf(const LoadGroup& group);
  const LoadGroup& groupOf(const ir::Op& op) const { return groups[op.attributes.as<ir::GroupAttributes>().group]; }
  const Buffer& bufferOf(const ir::Op& op) const { return plan.buffers[bufferNumber(op)]; }
  static int bufferNumber(const ir::Op& op) { return op.attributes.as<ir::BufferAttributes>().buffer; }
  const TensorBuffer& tensorBufferOf(const ir::Op& op) const { return plan.tensorMemory.buffers[tmemNumber(op)]; }
  static int tmemNumber(const ir::Op& op) { return op.attributes.as<ir::TmemAttributes>().tmem; }
  static int pendingDots(const ir::Op& op) { return op.attributes.as<ir::AwaitAttributes>().pending; }
  bool isWgmma(ir::OpId id) const { return plan.dots.contains(id) && plan.dots.at(id).unit == Unit::Wgmma; }
  bool isAsynchronous(ir::OpId id) const { return plan.dots.contains(id) && plan.dots.at(id).isAsynchronous(); }
};

}  // namespace despina::gpu
