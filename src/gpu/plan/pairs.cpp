#include "gpu/plan/pairs.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

/// A smaller tile is not worth a second look.
constexpr int kLeastPairedBytes = 4096;

bool variesWithProgram(const Kernel& kernel, ValueId value) {
  return std::ranges::any_of(kernel.operationsBehind(value),
                             [&](OpId id) { return kernel.fn.op(id).kind == OpKind::ProgramId; });
}

bool runsInStep(const Kernel& kernel, const Plan& plan) {
  // A producer can work out its partner's values, but not what that has carried. Loops over programs carry the same.
  const auto isOwn = [&](ValueId value) {
    const OpId owner = kernel.fn.definer(value) ? kernel.fn.definerId(value)
                                                : kernel.structure.ownerOf(kernel.structure.blockOf(value));
    return !kernel.structure.sources(value).empty() && !kernel.fn.op(owner).attributes.overPrograms;
  };
  if (std::ranges::any_of(plan.producerValues, isOwn)) return false;
  bool isPersistent = false;
  for (const OpId id : plan.producerControl) {
    const Op& op = kernel.fn.op(id);
    // Blocks are paired only for an even number of programs, and then take equally many.
    isPersistent |= op.attributes.overPrograms;
    if (op.attributes.overPrograms || op.attributes.isInStep) continue;
    if (op.kind == OpKind::While || variesWithProgram(kernel, op.operands[0])) return false;
  }
  return isPersistent;
}

}  // namespace

void pairRings(const Kernel& kernel, Plan& plan) {
  // A producer that copies by hand has no time to spare, and a chain of products is not short of bandwidth.
  if (plan.producerCopiesItself() || kernel.dots.size() > 1 || !runsInStep(kernel, plan)) return;
  for (Ring& ring : plan.rings) {
    ring.isPaired = ring.feed == Feed::Bulk && ring.slots > 1 && ring.slotBytes >= kLeastPairedBytes;
  }
}

}  // namespace despina::gpu
