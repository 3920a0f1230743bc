#include "gpu/gpu.h"

#include <algorithm>
#include <bit>

#include "gpu/fit.h"
#include "gpu/prepare/legalize.h"
#include "gpu/prepare/masks.h"
#include "gpu/prepare/overlap_dots.h"
#include "gpu/prepare/pad.h"
#include "gpu/prepare/programs.h"
#include "ir/printer.h"
#include "passes/dead_code.h"
#include "passes/simplify.h"
#include "support/format.h"

namespace despina::gpu {

using namespace ir;

namespace {

constexpr int kMostWarps = 32;

void tidy(Function& fn) {
  passes::simplify(fn);
  passes::removeDeadCode(fn);
}

/// Each element of a tile takes its own instructions, so past this a kernel would take minutes to assemble.
void checkTileSizes(const Function& fn, int warps) {
  constexpr int64_t kMostPerThread = 4096;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    for (const ValueId value : op.results) {
      if (fn.type(value).elementCount() <= kMostPerThread * kWarpSize * warps) continue;
      throw Error(fn.diagnose(op.location, "out-of-resources",
                              format("a tile of shape {} is too large for {} warps, which hold at most {} elements; "
                                     "use smaller tiles or more warps",
                                     ir::toString(fn.shape(value)), warps, kMostPerThread * kWarpSize * warps)));
    }
  });
}

bool prints(const Function& fn) {
  bool found = false;
  fn.walk(Function::body(), [&](OpId id) { found |= fn.op(id).kind == OpKind::Print; });
  return found;
}

Dealing prepare(Function& fn, const Wishes& wishes) {
  padToPowersOfTwo(fn);
  legalizeDots(fn, wishes.architecture);
  tidy(fn);
  bool mayReorderPrograms = false;
  int warps = 0;
  {
    const Kernel kernel(fn);
    const Plan plan = makePlan(kernel, wishes);
    if (!plan.hasProducer()) return {};
    mayReorderPrograms = !kernel.programsInteract() && !prints(fn);
    warps = plan.warps;
  }
  skipIdleMasks(fn);
  const Dealing dealing = mayReorderPrograms ? schedulePrograms(fn) : Dealing();
  overlapDots(fn, wishes.architecture, warps);
  tidy(fn);
  return dealing;
}

}  // namespace

Program compile(Function fn, const Options& options, const Observer& observe) {
  Wishes wishes{.architecture = options.architecture,
                .warps = static_cast<int>(std::bit_ceil<unsigned>(std::clamp(options.warps, 1, kMostWarps))),
                .stages = std::clamp(options.stages, 2, kMostStages)};
  checkTileSizes(fn, wishes.warps);
  const Dealing dealing = prepare(fn, wishes);
  if (observe) observe("prepared", print(fn));

  Program program = fitAndLower(Kernel(fn), wishes, options, observe);
  program.dealing = dealing;
  return program;
}

}  // namespace despina::gpu
