#include "gpu/strategy.h"

#include <algorithm>
#include <bit>

#include "gpu/analysis/slices.h"
#include "gpu/analysis/staged_loads.h"
#include "gpu/analysis/tensor_cores.h"
#include "gpu/analysis/tma_box.h"
#include "ir/control.h"
#include "ir/element.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// With more, a thread has too few registers for `wgmma`.
constexpr int kMostWgmmaWarps = 16;

bool isLoaded(const Function& fn, ValueId value) {
  const Op* op = fn.definer(value);
  return op && (op->kind == OpKind::Load || (isAlias(fn, *op) && isLoaded(fn, op->source())));
}

/// A dot with few rows fits `wgmma` only transposed. That pays if the threads then need touch neither operand, or for
/// fp8, which `mma.sync` does not take. If they compute an operand, `mma.sync` has it from them with no barrier.
bool gainsFromWgmma(const Function& fn, const Op& dot) {
  if (dot.isScaledDot()) return false;
  if (fitsWgmma(fn, dot, 0)) return true;
  const bool isFp8 = isFloat8(fn.dtype(dot.lhs()));
  return fitsWgmma(fn, dot, 1) && (isFp8 || (isLoaded(fn, dot.lhs()) && isLoaded(fn, dot.rhs())));
}

/// Whether the dot would be asynchronous, given whole warpgroups. It may have to lose its block scales first.
bool suitsWarpgroups(const Function& fn, const Op& dot, const TargetInfo& target) {
  const Strategy best{.allowsWgmma = target.hasWgmma, .allowsTcgen05 = target.hasTcgen05};
  return best.isAsynchronous(fn, dot) || (target.hasTcgen05 && dot.isScaledDot() && fitsWgmma(fn, dot, 0));
}

/// Whether the dots of one loop hold too many sums between them, and could each give more warps whole rows.
bool areCrowded(const AnalyzedKernel& kernel, BlockId block, ThreadShape threads) {
  constexpr int kMostSums = 160;  // per thread
  int64_t sums = 0;
  for (const OpId dot : kernel.dots) {
    if (kernel.structure.blockOf(dot) != block) continue;
    const Shape& shape = kernel.fn.shape(kernel.fn.op(dot).result());
    if (shape[0] < 2 * threads.warps * kMmaRows) return false;
    sums += elementCount(shape);
  }
  return sums > int64_t{kMostSums} * threads.count();
}

/// Enough for `wgmma`, and for the sums not to spill.
int chooseWarps(const AnalyzedKernel& kernel, ThreadShape threads) {
  constexpr int kMostAccumulators = 128;  // per thread
  for (const OpId dot : kernel.dots) {
    const int64_t accumulators = kernel.fn.type(kernel.fn.op(dot).result()).elementCount();
    while (threads.warps < 8 &&
           (accumulators > int64_t{kMostAccumulators} * threads.count() ||
            (kernel.loopOf(dot) != kNoOp && areCrowded(kernel, kernel.structure.blockOf(dot), threads)))) {
      threads.warps *= 2;
    }
  }
  return threads.warps;
}

/// Whether each thread only loads, computes on and stores elements of its own, once.
bool isPointwise(const Function& fn) {
  bool pointwise = true;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    pointwise &=
        info(op.kind).family != Family::Tile && op.kind != OpKind::Gather && !isLoop(op.kind) && !op.isAtomic();
  });
  return pointwise;
}

/// A multiprocessor holds only so many threads. If each has one or two elements, too few bytes are on their way to keep
/// memory busy. Going further than this would slow small grids, whose time is that of one thread.
int shedWarps(const AnalyzedKernel& kernel, ThreadShape threads) {
  constexpr int kLeastElements = 4;  // per thread
  constexpr int kSchedulers = 4;
  int64_t elements = 1;
  for (const OpId access : kernel.accesses)
    elements = std::max(elements, kernel.fn.type(kernel.fn.op(access).value()).elementCount());
  while (threads.warps > kSchedulers && elements < int64_t{kLeastElements} * threads.count()) threads.warps /= 2;
  return threads.warps;
}

int chooseStages(const AnalyzedKernel& kernel, const Options& options) {
  int stages = options.stages;
  for (const OpId dot : kernel.dots) {
    if (const OpId loop = kernel.loopOf(dot); loop != kNoOp)
      stages = std::max(stages, kernel.fn.op(loop).loop().stages);
  }
  return std::clamp(stages, 1, kMostStages);
}

/// A producer takes 128 threads' registers, and the room for rings that last as long as the kernel. It earns that where
/// the consumers would else spend their time on addresses: TMA then does most of the copying, or rows must be shifted.
void weighProducer(const AnalyzedKernel& kernel, bool isExact, Strategy& strategy) {
  int64_t bytes = 0;
  int64_t relievedBytes = 0;
  int64_t iterations = 0;
  for (const OpId load : stagingCandidates(kernel)) {
    if (!isBesideDot(kernel, load) || kernel.fn.op(kernel.loopOf(load)).loop().stages == 1) continue;
    if (!isExact && !ProducerSlice(kernel).add(load)) continue;
    const int tileBytes = panelsOf(kernel, load).bytes();
    bytes += tileBytes;
    relievedBytes += TmaBox::of(kernel, load, strategy.target.mapStyle) || needsShifting(kernel, load) ? tileBytes : 0;
    iterations = std::max(iterations, kernel.mostIterations(kernel.loopOf(load)));
  }
  if (bytes == 0) return;
  if (isExact) {
    strategy.whyNoProducer = "the kernel could tell: it has impure inline PTX or a cooperative launch";
  } else if (2 * relievedBytes < bytes) {
    strategy.whyNoProducer = "TMA could copy less than half of its tiles";
  } else if (iterations <= kShortLoopIterations) {
    strategy.whyNoProducer = "its loops are short, and other blocks hide their latency";
    strategy.needsOtherBlocks = true;
  } else {
    strategy.hasProducer = true;
  }
}

/// Where `mma.sync` is the best that a chip has. Registers are handed over by whole warpgroups.
bool canFeedMmaByTma(const AnalyzedKernel& kernel, const Strategy& strategy) {
  const TargetInfo& target = strategy.target;
  return target.hasTma && target.hasSetmaxnreg && !target.hasWgmma && !target.hasTcgen05 &&
         strategy.warps >= kWarpsPerGroup && strategy.warps <= kMostWgmmaWarps &&
         std::ranges::any_of(kernel.dots, [&](OpId dot) { return fitsMma(kernel.fn, kernel.fn.op(dot)); });
}

}  // namespace

bool Strategy::usesWgmma(const Function& fn, const Op& dot) const { return allowsWgmma && gainsFromWgmma(fn, dot); }

bool Strategy::usesTcgen05(const Function& fn, const Op& dot) const {
  if (dot.isScaledDot()) return allowsTcgen05 && (fitsScaledTcgen05(fn, dot, 0) || fitsScaledTcgen05(fn, dot, 1));
  return allowsTcgen05 && gainsFromWgmma(fn, dot) && suitsTcgen05(fn, dot);
}

bool Strategy::suitsMma(const Function& fn, const Op& dot) const {
  const DType type = fn.dtype(dot.lhs());
  if (target.hasMfma) return fitsMfma(fn, dot);
  if (!fitsMma(fn, dot)) return false;
  if (dot.isScaledDot()) return target.hasBlockScaledMma;
  return isFloat8(type) ? target.hasFp8Mma : target.hasDeepMma || type == DType::F16 || isInteger(type);
}

bool Strategy::appliesScales(const Function& fn, const Op& dot) const {
  return usesTcgen05(fn, dot) || suitsMma(fn, dot);
}

Strategy chooseStrategy(const AnalyzedKernel& kernel, const TargetInfo& target, const Options& options) {
  const bool isExact = kernel.observesSchedule() || options.cooperative;
  const int mostWarps = TargetInfo::kMostThreadsPerBlock / target.warpSize;
  Strategy strategy{.target = target,
                    .warps = static_cast<int>(std::bit_ceil<unsigned>(std::clamp(options.warps, 1, mostWarps))),
                    .stages = chooseStages(kernel, options)};
  const bool wantsGroups =
      std::ranges::any_of(kernel.dots, [&](OpId dot) { return suitsWarpgroups(kernel.fn, kernel.fn.op(dot), target); });
  if (!isExact) {
    if (wantsGroups) strategy.warps = std::clamp(strategy.warps, kWarpsPerGroup, kMostWgmmaWarps);
    strategy.warps = chooseWarps(kernel, strategy.threads());
    // Other launchers tend to start the warps that they asked for.
    if (!options.standalone && isPointwise(kernel.fn)) strategy.warps = shedWarps(kernel, strategy.threads());
  }
  const bool hasGroups = wantsGroups && strategy.warps >= kWarpsPerGroup && strategy.warps <= kMostWgmmaWarps;
  strategy.allowsWgmma = hasGroups && target.hasWgmma;
  strategy.allowsTcgen05 = hasGroups && target.hasTcgen05;
  // A cooperative grid is sized for what Triton keeps resident, and its `mma.sync` loops have one buffer fewer.
  if (options.cooperative && !hasGroups) strategy.stages = std::max(strategy.stages - 1, 1);
  strategy.feedsMmaByTma = canFeedMmaByTma(kernel, strategy);
  // Tensor maps, persistent blocks and clusters all come with a producer.
  if ((hasGroups || strategy.feedsMmaByTma) && strategy.stages >= 2 && !options.standalone)
    weighProducer(kernel, isExact, strategy);
  return strategy;
}

}  // namespace despina::gpu
