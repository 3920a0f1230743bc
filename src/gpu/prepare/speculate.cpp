#include "gpu/prepare/speculate.h"

#include <algorithm>
#include <map>
#include <set>

#include "gpu/analysis/slices.h"
#include "ir/access.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// The loads of a branch's first side that can leave it, and all in it that they need.
std::set<OpId> findSpeculable(const AnalyzedKernel& kernel, OpId branch) {
  const Function& fn = kernel.fn;
  const BlockId block = fn.op(branch).regions[0];
  std::set<OpId> found;
  std::vector<OpId> pending;
  for (const OpId id : fn.block(block).ops) {
    const Op& op = fn.op(id);
    if (op.kind == OpKind::Load && kernel.isStable(id, kernel.loopOf(branch)) && isAddressableAtTop(kernel, id))
      pending.push_back(id);
  }
  while (!pending.empty()) {
    const OpId id = pending.back();
    pending.pop_back();
    if (id == kNoOp || kernel.structure.blockOf(id) != block || !found.insert(id).second) continue;
    // A promise may hold only where the branch is taken.
    if (fn.op(id).kind == OpKind::Hint) return {};
    for (const ValueId operand : fn.op(id).operands) pending.push_back(fn.definerId(operand));
  }
  return found;
}

}  // namespace

void speculateLoads(Function& fn) {
  std::map<OpId, std::set<OpId>> leaving;
  {
    const AnalyzedKernel kernel(fn);
    fn.walk(Function::body(), [&](OpId id) {
      const Op& op = fn.op(id);
      if (op.kind != OpKind::If || kernel.loopOf(id) == kNoOp || !kernel.hasDotWithin(id)) return;
      // A condition that changes in the loop may be skipping most of the work, and its loads would fill buffers in
      // vain.
      if (!kernel.structure.isWithin(op.condition(), kernel.loopOf(id))) leaving[id] = findSpeculable(kernel, id);
    });
  }
  forEachOp(fn, [&](OpId branch, Builder& out) {
    const auto found = leaving.find(branch);
    if (found == leaving.end()) return;
    std::vector<OpId>& ops = fn.block(fn.op(branch).regions[0]).ops;
    for (const OpId id : ops) {
      if (!found->second.contains(id)) continue;
      if (Op& op = fn.op(id); op.kind == OpKind::Load) {
        Access access = Access::of(op);
        access.mask =
            out.binary(OpKind::And, access.mask, out.broadcast(fn.op(branch).condition(), fn.shape(access.mask)));
        op.operands = access.operands();
      }
      out.append(id);
    }
    std::erase_if(ops, [&](OpId id) { return found->second.contains(id); });
  });
}

}  // namespace despina::gpu
