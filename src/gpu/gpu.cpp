#include "gpu/gpu.h"

#include <algorithm>
#include <bit>

#include "gpu/fit.h"
#include "gpu/prepare/hoist_dots.h"
#include "gpu/prepare/legalize.h"
#include "gpu/prepare/masks.h"
#include "gpu/prepare/overlap_dots.h"
#include "gpu/prepare/pad.h"
#include "gpu/prepare/peel.h"
#include "gpu/prepare/scaled_dots.h"
#include "gpu/prepare/shared_scales.h"
#include "gpu/prepare/shrink.h"
#include "gpu/prepare/speculate.h"
#include "gpu/prepare/tile_scheduler.h"
#include "ir/pass_runner.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/dead_code.h"
#include "passes/simplify.h"
#include "support/format.h"

namespace despina::gpu {

using namespace ir;

namespace {

void tidy(Function& fn) {
  passes::simplify(fn);
  passes::removeDeadCode(fn);
}

/// Each element of a tile takes its own instructions, so past this a kernel would take minutes to assemble.
void checkTileSizes(const Function& fn, ThreadShape threads) {
  constexpr int64_t kMostPerThread = 4096;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    for (const ValueId value : op.results) {
      if (fn.type(value).elementCount() <= kMostPerThread * threads.count()) continue;
      throw Error(fn.diagnose(op.location, "out-of-resources",
                              format("a tile of shape {} is too large for {} warps, which hold at most {} elements; "
                                     "use smaller tiles or more warps",
                                     ir::toString(fn.shape(value)), threads.warps, kMostPerThread * threads.count())));
    }
  });
}

bool prints(const Function& fn) {
  bool found = false;
  fn.walk(Function::body(), [&](OpId id) { found |= fn.op(id).kind == OpKind::Print; });
  return found;
}

/// For a kernel with a producer, whose consumers would else leave the tensor cores idle.
TileScheduler overlapWork(Function& fn, const PassRunner<Function>& run, const Strategy& strategy) {
  const bool mayReorderPrograms = !AnalyzedKernel(fn).programsInteract() && !prints(fn);
  TileScheduler scheduler;
  run("idle-masks", skipIdleMasks);
  if (mayReorderPrograms) run("tile-scheduler", [&](Function& each) { scheduler = schedulePrograms(each); });
  run("hoist-dots", hoistDots, strategy);
  run("overlap-dots", overlapDots, strategy);
  return scheduler;
}

}  // namespace

Program compile(Function fn, const Options& options, const Observer& observe) {
  const PassRunner<Function> run(fn, [&](std::string_view pass, const Function& after) {
    if (!observe) return;
    observe(pass, print(after));
    verify(after);
  });
  const TargetInfo& target = options.target;

  checkTileSizes(fn, {target.warpSize, std::max(options.warps, 1)});
  run("pad", padToPowersOfTwo);
  run("legalize", legalize);
  run("speculate", speculateLoads);
  run("peel", peelFirstIterations);
  run("share-scales", shareScales);
  run("tidy", tidy);
  run("shrink", shrinkCarriedTiles);  // after tidy, which removes the branches that peeling has settled
  Strategy strategy = chooseStrategy(AnalyzedKernel(fn), target, options);
  run("expand-scales", expandScaledDots, strategy);
  run("expand-tf32x3", expandTf32x3Dots, strategy);
  run("widen-fp8", widenFp8Dots, strategy);
  if (strategy.needsOtherBlocks && !leavesRoomForOtherBlocks(AnalyzedKernel(fn), target, strategy, options))
    strategy.hasProducer = true;
  if (strategy.hasProducer && strategy.feedsMmaByTma &&
      !fitsWithTwoStages(AnalyzedKernel(fn), target, strategy, options)) {
    strategy.hasProducer = false;
    strategy.whyNoProducer = "a producer's buffers, which last as long as the kernel, would not fit";
  }
  const TileScheduler scheduler = strategy.hasProducer ? overlapWork(fn, run, strategy) : TileScheduler();
  run("prepared", tidy);

  Program program = fitAndLower(AnalyzedKernel(fn), target, strategy, options, observe);
  program.scheduler = scheduler;
  constexpr int kHarmlessSpills = 64;  // bytes
  const std::optional<Assembly>& assembly = program.assembly;
  if (options.refusesSpills && assembly && (assembly->spilledBytes > kHarmlessSpills || assembly->serializesWgmma))
    throw Error("out-of-resources", format("`{}` needs more registers than a thread has", fn.name));
  return program;
}

}  // namespace despina::gpu
