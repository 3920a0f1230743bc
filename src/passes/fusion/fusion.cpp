#include "passes/fusion/fusion.h"

#include <algorithm>

#include "passes/fusion/choice.h"
#include "passes/fusion/enlarge.h"
#include "support/format.h"

namespace despina::passes {

using namespace ir;

Fusion planFusion(const Function& fn, const FusionTarget& target) {
  try {
    return fusion::chooseGroups(fusion::Source(fn), target).fusion;
  } catch (const fusion::Declined& declined) {
    return {.remark = declined.reason};
  }
}

Fusion fusePrograms(Function& fn, const FusionTarget& target, bool isGridLarge) {
  try {
    const fusion::Source source(fn);
    fusion::Choice choice = fusion::chooseGroups(source, target);
    if (choice.fusion.leastPrograms > 0 && !isGridLarge)
      return {.remark = format("that pays only in a grid of {} programs or more", choice.fusion.leastPrograms)};
    const fusion::Variation variation(source, choice.directions);
    const fusion::Placements placements(variation);

    // A copy keeps all ids, so the source's operations can be cloned within it.
    Function fused = fn;
    fused.block(Function::body()).ops.clear();
    Builder out(fused);
    const auto writeBody = [&](Builder& inside, const fusion::Group& group) {
      fusion::writeEnlargedBody(inside, variation, placements, group, choice.extents);
    };
    choice.fusion.programsPerBlock = fusion::forEachGroup(out, variation, choice.extents, choice.grouping, writeBody);
    out.yield();
    fn = std::move(fused);
    return choice.fusion;
  } catch (const fusion::Declined& declined) {
    return {.remark = declined.reason};
  }
}

bool scattersMore(const Function& fused, const Function& original) {
  // By source location: along how many axes a load still has a tile of pointers.
  const auto scatteringOf = [](const Function& fn) {
    std::map<LocationId, int64_t> axes;
    fn.walk(Function::body(), [&](OpId id) {
      const Op& op = fn.op(id);
      const auto longAxesOf = [&](ValueId tile) -> int64_t {
        return std::ranges::count_if(fn.shape(tile), [](int64_t size) { return size > 1; });
      };
      if (op.kind == OpKind::Load && longAxesOf(op.result()) > 1)
        axes[op.location] = std::max(axes[op.location], longAxesOf(op.pointer()));
    });
    return axes;
  };
  const std::map<LocationId, int64_t> before = scatteringOf(original);
  return std::ranges::any_of(scatteringOf(fused), [&](const auto& after) {
    return before.contains(after.first) && after.second > before.at(after.first);
  });
}

}  // namespace despina::passes
