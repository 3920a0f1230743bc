#pragma once

#include <string_view>

#include "gpu/analysis/kernel.h"
#include "gpu/gpu.h"

namespace despina::gpu {

inline constexpr int kMostStages = 8;

/// The choices about a kernel as a whole, which come before it is rewritten or planned.
struct Strategy {
  TargetInfo target;
  /// The warps that compute. A producer warpgroup comes on top.
  int warps = 0;
  /// The slots of a ring buffer in a pipelined loop; below 2, nothing is loaded ahead into shared memory.
  int stages = 0;
  bool allowsWgmma = false;
  bool allowsTcgen05 = false;
  /// Whether sums stay in tensor memory until they are needed. If not, each dot needs room there only for itself.
  bool keepsSums = true;
  /// Whether the kernel is warp-specialised: a producer warpgroup fetches tiles, and the other warps consume them.
  bool hasProducer = false;
  /// Whether it may have one though its threads read their operands themselves.
  bool feedsMmaByTma = false;
  /// Why not, if a chip with TMA has loads that a producer could have fetched.
  std::string_view whyNoProducer;
  /// Whether a producer is better after all, unless a multiprocessor has the shared memory for several blocks.
  bool needsOtherBlocks = false;

  ThreadShape threads() const { return {target.warpSize, warps}; }
  bool usesWgmma(const ir::Function& fn, const ir::Op& dot) const;
  bool usesTcgen05(const ir::Function& fn, const ir::Op& dot) const;
  /// Whether the tensor cores read the dot's operands themselves, while the threads go on.
  bool isAsynchronous(const ir::Function& fn, const ir::Op& dot) const {
    return usesWgmma(fn, dot) || usesTcgen05(fn, dot);
  }
  /// Whether the chip's `mma.sync`, or its MFMA, takes the dot as it is.
  bool suitsMma(const ir::Function& fn, const ir::Op& dot) const;
  /// Whether the tensor cores will apply this dot's block scales.
  bool appliesScales(const ir::Function& fn, const ir::Op& dot) const;
};

/// Weighs the tuning hints against what the kernel needs and can observe.
Strategy chooseStrategy(const AnalyzedKernel& kernel, const TargetInfo& target, const Options& options);

}  // namespace despina::gpu
