#include "passes/passes.h"

#include "ir/pass_runner.h"
#include "passes/accumulators.h"
#include "passes/bound_ids.h"
#include "passes/boxes.h"
#include "passes/branches.h"
#include "passes/comparisons.h"
#include "passes/dead_code.h"
#include "passes/hoist.h"
#include "passes/induction.h"
#include "passes/narrow.h"
#include "passes/simplify.h"
#include "passes/sliding.h"

namespace despina::passes {
namespace {

using Runner = ir::PassRunner<ir::Function>;

void tidy(const Runner& run) {
  run("simplify", simplify);
  run("dead-code", removeDeadCode);
}

void exposeStructure(const Runner& run) {
  run("bound-ids", boundProgramIds);  // first: it must see the function as the launch does
  tidy(run);
  run("narrow", narrowScalars);
  tidy(run);
  run("comparisons", mergeComparisons);
  run("accumulators", fuseAccumulators);
  run("induction", expandInductions);  // a carried pointer tile hides its structure
  run("sliding", carryDistances);
  tidy(run);
}

void recoverStructure(const Runner& run, int fusedPrograms = 1) {
  run("differences", foldDifferences);  // not before fusion, which needs even a loop that runs once to stay a loop
  tidy(run);
  run("boxes", recoverBoxes, fusedPrograms);
  run("branches", mergeBranchedLoads);
  run("hoist", hoistInvariants);
  tidy(run);  // after hoist: sibling loops now share their address arithmetic
}

}  // namespace

void optimize(ir::Function& fn, const Observer& observe) {
  const Runner run(fn, observe);
  exposeStructure(run);
  recoverStructure(run);
}

Fusion optimizeAndFuse(ir::Function& fn, const FusionTarget& target, bool isGridLarge, const Observer& observe) {
  const Runner run(fn, observe);
  exposeStructure(run);
  ir::Function fused = fn;
  Fusion fusion = fusePrograms(fused, target, isGridLarge);
  recoverStructure(run);
  if (!fusion.isFused()) return fusion;

  // Its passes are shown only once it is known to stay.
  std::vector<std::pair<std::string_view, ir::Function>> stages;
  const auto keep = [&](std::string_view pass, const ir::Function& after) { stages.emplace_back(pass, after); };
  const Runner runFused(fused, observe ? Observer(keep) : Observer());
  runFused("fusion", [](ir::Function&) {});
  tidy(runFused);
  runFused("narrow", narrowScalars);
  runFused("hoist", hoistInvariants);
  tidy(runFused);
  recoverStructure(runFused, fusion.members);
  if (scattersMore(fused, fn)) return {.remark = "the neighbours' tiles do not lie side by side in memory"};
  for (const auto& [pass, after] : stages) observe(pass, after);
  fn = std::move(fused);
  return fusion;
}

int64_t leastProgramsToFuse(ir::Function fn, const FusionTarget& target) {
  bool hasDot = false;
  fn.walk(ir::Function::body(), [&](ir::OpId id) { hasDot |= fn.op(id).kind == ir::OpKind::Dot; });
  if (!hasDot) return 0;
  exposeStructure(Runner(fn, {}));
  return planFusion(fn, target).leastPrograms;
}

}  // namespace despina::passes
