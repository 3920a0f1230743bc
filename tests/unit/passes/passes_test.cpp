// Each file in cases/ is named after a pass, and then after what it shows.

#include <map>

#include "../expectations.h"
#include "ir/printer.h"
#include "ir/reader.h"
#include "ir/verifier.h"
#include "passes/accumulators.h"
#include "passes/boxes.h"
#include "passes/branches.h"
#include "passes/dead_code.h"
#include "passes/hoist.h"
#include "passes/induction.h"
#include "passes/passes.h"
#include "passes/simplify.h"

namespace despina::passes {
namespace {

TEST(Passes, GiveTheExpectedIr) {
  const std::map<std::string, std::function<void(ir::Function&)>> passes = {{"accumulators", fuseAccumulators},
                                                                            {"boxes", recoverBoxes},
                                                                            {"branches", mergeBranchedLoads},
                                                                            {"hoist", hoistInvariants},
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
