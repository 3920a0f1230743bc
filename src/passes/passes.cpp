#include "passes/passes.h"

#include "ir/pass_runner.h"
#include "passes/accumulators.h"
#include "passes/boxes.h"
#include "passes/branches.h"
#include "passes/dead_code.h"
#include "passes/hoist.h"
#include "passes/induction.h"
#include "passes/narrow.h"
#include "passes/simplify.h"

namespace despina::passes {

void optimize(ir::Function& fn, const Observer& observe) {
  const ir::PassRunner<ir::Function> run(fn, observe);
  const auto tidy = [&] {
    run("simplify", simplify);
    run("dead-code", removeDeadCode);
  };
  tidy();
  run("narrow", narrowScalars);
  tidy();
  run("accumulators", fuseAccumulators);
  run("induction", expandInductions);  // before boxes: a carried pointer tile hides its structure
  tidy();
  run("boxes", recoverBoxes);
  run("branches", mergeBranchedLoads);
  run("hoist", hoistInvariants);
  tidy();  // after hoist: sibling loops now share their address arithmetic
}

}  // namespace despina::passes
