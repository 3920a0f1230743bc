#include "gpu/plan/pairs.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

/// A smaller tile is not worth a second look.
constexpr int kLeastPairedBytes = 4096;

/// For a value of the producer, which carries nothing round its loops.
bool variesWithProgram(const Function& fn, ValueId value) {
  std::set<ValueId> seen;
  for (Values pending{value}; !pending.empty();) {
    const Op* op = fn.definer(pending.back());
    const bool isNew = seen.insert(pending.back()).second;
    pending.pop_back();
    if (!op || !isNew) continue;
    if (op->kind == OpKind::ProgramId) return true;
    pending.insert(pending.end(), op->operands.begin(), op->operands.end());
  }
  return false;
}

bool runsInStep(const Kernel& kernel, const Plan& plan) {
  const auto isCarried = [&](ValueId value) { return !kernel.structure.sources(value).empty(); };
  if (std::any_of(plan.producerValues.begin(), plan.producerValues.end(), isCarried)) return false;
  bool isPersistent = false;
  for (const OpId id : plan.producerControl) {
    const Op& op = kernel.fn.op(id);
    // Blocks are paired only for an even number of programs, and then take equally many.
    isPersistent |= op.attributes.overPrograms;
    if (op.attributes.overPrograms) continue;
    if (op.kind == OpKind::While || variesWithProgram(kernel.fn, op.operands[0])) return false;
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
