#include "gpu/plan/kernel.h"

#include <algorithm>
#include <set>

#include "analysis/overlap.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

bool synchronizes(const Op& access) {
  return access.kind == OpKind::Atomic || access.kind == OpKind::CompareSwap || access.attributes.isVolatile;
}

}  // namespace

Kernel::Kernel(const Function& fn) : fn(fn), structure(fn), integers(fn, structure) {
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    if (info(op.kind).family == Family::Memory) accesses.push_back(id);
    if (op.kind == OpKind::Dot) dots.push_back(id);
    const bool varies = op.kind == OpKind::ProgramId ||
                        std::ranges::any_of(op.operands, [&](ValueId operand) { return variesWithProgram(operand); });
    for (const ValueId result : op.results) variesWithProgram_[result] = varies;
  });
}

bool Kernel::mayOverlap(OpId first, OpId second) const {
  return analysis::mayOverlap(fn, structure, fn.op(first).operands[0], fn.op(second).operands[0]);
}

bool Kernel::isStable(OpId load, OpId scope) const {
  if (fn.op(load).attributes.isVolatile) return false;
  return std::none_of(accesses.begin(), accesses.end(), [&](OpId other) {
    const Op& op = fn.op(other);
    if (scope != kNoOp && !structure.isWithin(other, scope)) return false;
    // After waiting for another program, we may see what that one wrote: another kernel's writes, too.
    const bool waits = synchronizes(op) && !structure.uses(op.result()).empty();
    return waits || (op.kind != OpKind::Load && mayOverlap(load, other));
  });
}

bool Kernel::programsInteract() const {
  bool found = false;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    found |= synchronizes(op) && !op.results.empty() && !structure.uses(op.result()).empty();
    found |= op.kind == OpKind::InlineAsm && op.attributes.isVolatile;
  });
  return found;
}

bool Kernel::isPlainBranch(OpId op) const {
  bool isPlain = fn.op(op).kind == OpKind::If && !fn.hasEffects(op);
  for (const BlockId region : fn.op(op).regions) {
    fn.walk(region, [&](OpId inner) {
      const OpKind kind = fn.op(inner).kind;
      isPlain &= kind != OpKind::Dot && kind != OpKind::InlineAsm && !isLoop(kind);
    });
  }
  return isPlain;
}

Values Kernel::inputsOf(OpId op) const {
  Values inputs = fn.op(op).operands;
  for (const BlockId region : fn.op(op).regions) {
    fn.walk(region, [&](OpId inner) {
      inputs.insert(inputs.end(), fn.op(inner).operands.begin(), fn.op(inner).operands.end());
    });
  }
  return inputs;
}

std::vector<OpId> Kernel::operationsBehind(ValueId value) const {
  std::set<OpId> seen;
  std::vector<OpId> found;
  // An entry comes up twice: to push its operands, and once they are done.
  for (std::vector<std::pair<OpId, bool>> pending{{fn.definerId(value), false}}; !pending.empty();) {
    const auto [id, isReady] = pending.back();
    pending.pop_back();
    if (isReady) found.push_back(id);
    if (id == kNoOp || !seen.insert(id).second) continue;
    pending.emplace_back(id, true);
    for (const ValueId operand : fn.op(id).operands) pending.emplace_back(fn.definerId(operand), false);
  }
  return found;
}

OpId Kernel::dotBehind(ValueId value) const {
  const Op* op = fn.definer(value);
  for (; op && isElementwise(op->kind); op = fn.definer(value))
    value = op->operands[op->kind == OpKind::Select ? 1 : 0];
  return op && op->kind == OpKind::Dot ? fn.definerId(value) : kNoOp;
}

OpId Kernel::ancestorIn(BlockId block, OpId op) const {
  while (op != kNoOp && structure.blockOf(op) != block) op = structure.parentOf(op);
  return op;
}

bool Kernel::repeatsInProgram(OpId op) const {
  for (OpId outer = structure.parentOf(op); outer != kNoOp; outer = structure.parentOf(outer)) {
    if (isLoop(fn.op(outer).kind) && !fn.op(outer).attributes.overPrograms) return true;
  }
  return false;
}

OpId Kernel::loopOf(OpId op) const {
  const OpId parent = structure.parentOf(op);
  return parent != kNoOp && fn.op(parent).kind == OpKind::For ? parent : kNoOp;
}

}  // namespace despina::gpu
