#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "gpu/analysis/kernel.h"
#include "gpu/analysis/tma_box.h"
#include "gpu/layout.h"
#include "gpu/plan/mfma.h"
#include "gpu/plan/tensor_memory.h"
#include "gpu/strategy.h"

namespace despina::gpu {

/// Who fills a buffer in shared memory, and when.
enum class Feed : uint8_t {
  /// The producer warpgroup, as far ahead as its ring allows, by TMA or by its own threads.
  Tma,
  ProducerCopy,
  /// The consumers themselves, by `cp.async`, some iterations ahead in the load's own loop.
  AsyncCopy,
  /// The consumers, from the registers where the value is made.
  Registers,
};

/// A tile that is kept in shared memory.
struct Buffer {
  ir::ValueId value;
  Panels panels;
  Feed feed = Feed::Registers;
  /// The rest is for loads.
  ir::OpId load = ir::kNoOp;
  int ring = -1;
  std::optional<TmaBox> box;
  /// Whether anything needs the value in registers.
  bool isRead = false;
  /// Whether its rows are too poorly aligned to be copied straight into place; see nvidia/shifted_rows.h.
  bool isShifted = false;
  /// For a tile that the threads transpose as they write it, the layout from which they do that best.
  std::optional<Layout> source;

  bool isProduced() const { return feed == Feed::Tma || feed == Feed::ProducerCopy; }
};

/// Slots that are filled and emptied in turn. Loads that are never live together may share a ring.
struct Ring {
  Feed feed = Feed::Tma;
  int slotBytes = 0;
  int slots = 0;
  /// Whether the two blocks of a cluster fill and empty it in step, and multicast what both need.
  bool isMulticast = false;
};

/// `Mma` is the instruction that takes all its operands from registers: `mma.sync`, or MFMA.
enum class Unit : uint8_t { Wgmma, Mma, Fma, Tcgen05 };

/// How one `dot` is computed. The hardware multiplies a "left" operand, which gives the accumulator its rows, by a
/// "right" one. Swapping a and b computes the transposed dot, which to a layout is only other names for the axes.
struct DotPlan {
  struct Side {
    ir::ValueId value;
    /// The axis that it shares with the result, and the one that is summed over.
    int ownAxis = 0;
    int depthAxis = 0;
    /// In registers, as the instruction wants it.
    Layout fragments;
    /// The buffer that holds it, or -1 for registers; and the map from its index to the buffer's.
    int buffer = -1;
    IndexMap toBuffer;
  };

  Unit unit = Unit::Fma;
  Layout accumulator;
  Side left;
  Side right;
  /// For a dot with block scales: where the threads hold those of its two operands.
  std::vector<Layout> scales;
  /// For `tcgen05`: by operand, the buffer in tensor memory in which it takes that, or -1.
  std::array<int, 5> tensorBuffers{-1, -1, -1, -1, -1};
  /// How deep one instruction, or one round of reads, goes.
  int depthStep = 1;
  MfmaShape mfma;

  bool reads(int buffer) const { return left.buffer == buffer || right.buffer == buffer; }
  bool touches(int tensorBuffer) const { return std::ranges::count(tensorBuffers, tensorBuffer) > 0; }
  int sumsBuffer() const { return tensorBuffers[2]; }
  /// Which of the operation's operands the side is, and which its scales are.
  static int operandOf(const Side& side) { return side.ownAxis < side.depthAxis ? 0 : 1; }
  static int scalesOf(const Side& side) { return 3 + operandOf(side); }
  bool isAsynchronous() const { return unit == Unit::Wgmma || unit == Unit::Tcgen05; }
};

/// What lives in shared memory and who puts it there, and how each dot is computed.
struct Plan {
  Strategy strategy;
  std::vector<Buffer> buffers;
  std::vector<Ring> rings;
  std::map<ir::OpId, DotPlan> dots;
  TensorMemoryPlan tensorMemory;
  /// The values and the control operations that the producer must work out for itself.
  std::set<ir::ValueId> producerValues;
  std::set<ir::OpId> producerControl;

  bool hasProducer() const;
  bool producerCopiesItself() const;
  /// One is enough to drive TMA and to copy vectors.
  int producerWarps() const;
  bool usesMulticast() const;
  bool usesWgmma() const;
  bool usesTcgen05() const;
  bool isTcgen05(ir::OpId id) const { return dots.contains(id) && dots.at(id).unit == Unit::Tcgen05; }
  /// The buffer into which this load goes, or -1.
  int bufferOf(ir::OpId load) const;
};

Plan makePlan(const AnalyzedKernel& kernel, const Strategy& strategy);

}  // namespace despina::gpu
