// Each file in cases/ is named after a pass, and then after what it shows.

#include <map>

#include "../expectations.h"
#include "ir/printer.h"
#include "ir/reader.h"
#include "ir/verifier.h"
#include "passes/accumulators.h"
#include "passes/bound_ids.h"
#include "passes/boxes.h"
#include "passes/branches.h"
#include "passes/comparisons.h"
#include "passes/dead_code.h"
#include "passes/hoist.h"
#include "passes/induction.h"
#include "passes/narrow.h"
#include "passes/passes.h"
#include "passes/simplify.h"
#include "passes/sliding.h"

namespace despina::passes {
namespace {

void fuseForSmallDots(ir::Function& fn) {
  const auto always = [](const ir::Function&, const ir::Op&) { return true; };
  const FusionTarget target{.leastRows = 16,
                            .mostRows = 64,
                            .mostColumns = 16,
                            .mostSums = 4096,
                            .mostBytesPerIteration = 4096,
                            .processors = 1,
                            .gainsFromLargerTiles = always,
                            .roundsAlikeWhenLarger = always};
  const Fusion fusion = fusePrograms(fn, target, true);
  EXPECT_TRUE(fusion.isFused()) << fusion.remark;
}

TEST(Passes, GiveTheExpectedIr) {
  const std::map<std::string, std::function<void(ir::Function&)>> passes = {
      {"accumulators", fuseAccumulators},
      {"boxes", [](ir::Function& fn) { recoverBoxes(fn, 1); }},
      {"branches", mergeBranchedLoads},
      {"bound", boundProgramIds},
      {"comparisons", mergeComparisons},
      {"differences", foldDifferences},
      {"fusion", fuseForSmallDots},
      {"hoist", hoistInvariants},
      {"sliding", carryDistances},
      {"induction", expandInductions},
      {"simplify", simplify},
      {"widen", widenOffsets}};
  checkExpectations(DESPINA_TESTS_DIR "/unit/passes/cases", [&](const std::string& name, const std::string& input) {
    ir::Function fn = ir::read(input);
    ir::verify(fn);
    passes.at(name.substr(0, name.find('-')))(fn);
    ir::verify(fn);
    simplify(fn);
    removeDeadCode(fn);
    return ir::print(fn);
  });
}

}  // namespace
}  // namespace despina::passes
