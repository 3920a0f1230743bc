#include "gpu/plan/multicast.h"
#include "ir/control.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

/// A smaller tile is not worth a second look.
constexpr int kLeastMulticastBytes = 4096;

bool runsInStep(const AnalyzedKernel& kernel, const Plan& plan) {
  // A producer can work out its partner's values, but not what that has carried. The scheduler's loops carry the same.
  const auto isOwn = [&](ValueId value) {
    const OpId owner = kernel.fn.definer(value) ? kernel.fn.definerId(value)
                                                : kernel.structure.ownerOf(kernel.structure.blockOf(value));
    return !kernel.structure.sources(value).empty() &&
           !(isLoop(kernel.fn.op(owner).kind) && kernel.fn.op(owner).isInStep());
  };
  if (std::ranges::any_of(plan.producerValues, isOwn)) return false;
  bool isPersistent = false;
  for (const OpId id : plan.producerControl) {
    const Op& op = kernel.fn.op(id);
    // Blocks form clusters only for an even number of programs, and then take equally many.
    isPersistent |= op.isLoopOverPrograms();
    if (op.isInStep()) continue;
    if (op.kind == OpKind::While || op.isLoopOverPrograms() || kernel.variesWithProgram(op.steering())) return false;
  }
  return isPersistent;
}

}  // namespace

void chooseMulticast(const AnalyzedKernel& kernel, Plan& plan) {
  if (!plan.strategy.target.hasMulticast) return;
  // Two clusters could each hold the tensor memory that the other's second block waits for.
  if (plan.usesTcgen05()) return;
  // A producer that copies tiles itself has no time to spare, and a chain of dots is not short of bandwidth.
  if (plan.producerWarps() > 1 || kernel.dots.size() > 1 || !runsInStep(kernel, plan)) return;
  for (Ring& ring : plan.rings) {
    ring.isMulticast = ring.feed == Feed::Tma && ring.slots > 1 && ring.slotBytes >= kLeastMulticastBytes;
  }
}

Values programInputsOf(const AnalyzedKernel& kernel, OpId load) {
  const Function& fn = kernel.fn;
  const int depth = kernel.structure.loopDepth(fn.op(load).result());
  std::set<ValueId> seen;
  Values inputs;
  for (Values pending = fn.op(load).operands; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second || !kernel.variesWithProgram(value)) continue;
    const Op& op = *fn.definer(value);
    const bool isOutside = kernel.structure.loopDepth(value) < depth && fn.type(value).isScalar();
    if (isOutside || op.kind == OpKind::ProgramId) {
      inputs.push_back(value);
    } else {
      pending.insert(pending.end(), op.operands.begin(), op.operands.end());
    }
  }
  return inputs;
}

}  // namespace despina::gpu
