#include "gpu/analysis/kernel.h"

#include <algorithm>
#include <set>

#include "analysis/overlap.h"
#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Impure inline PTX may do anything. An atomic or a volatile load waits only if its answer is used.
bool mayWait(const Op& op, const analysis::Structure& structure) {
  if (op.kind == OpKind::InlineAsm) return op.isVolatile();
  return op.synchronizes() && !structure.uses(op.result()).empty();
}

/// The text's own registers may start with `%` too; mistaking one only costs speed.
bool readsSpecialRegister(const std::string& ptx) { return ptx.find('%') != std::string::npos; }

}  // namespace

AnalyzedKernel::AnalyzedKernel(const Function& fn) : fn(fn), structure(fn), integers(fn, structure) {
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    if (info(op.kind).family == Family::Memory) accesses.push_back(id);
    if (info(op.kind).effect == Effect::Writes) writes_.push_back(id);
    if (mayWait(op, structure)) waits_.push_back(id);
    if (op.kind == OpKind::Dot) dots.push_back(id);
    if (op.kind == OpKind::InlineAsm) observesSchedule_ |= op.isVolatile() || readsSpecialRegister(op.assembly().text);
    const bool varies = op.kind == OpKind::ProgramId ||
                        std::ranges::any_of(op.operands, [&](ValueId operand) { return variesWithProgram(operand); });
    for (const ValueId result : op.results) variesWithProgram_[result] = varies;
  });
}

const AccessPattern& AnalyzedKernel::patternOf(OpId access) const {
  if (!patterns_.contains(access)) patterns_[access] = AccessPattern::of(*this, access);
  return patterns_[access];
}

bool AnalyzedKernel::mayOverlap(OpId first, OpId second) const {
  return analysis::mayOverlap(fn, structure, fn.op(first).pointer(), fn.op(second).pointer());
}

bool AnalyzedKernel::isStableAmong(OpId load, const std::function<bool(OpId)>& counts) const {
  // After waiting for another program, we may see what that one wrote: another kernel's writes, too.
  return !fn.op(load).isVolatile() && std::ranges::none_of(waits_, counts) &&
         std::ranges::none_of(writes_, [&](OpId write) { return counts(write) && mayOverlap(load, write); });
}

bool AnalyzedKernel::isStable(OpId load, OpId scope) const {
  return isStableAmong(load, [&](OpId op) { return scope == kNoOp || structure.isWithin(op, scope); });
}

bool AnalyzedKernel::isStableThrough(OpId load, OpId loop) const {
  return isStableAmong(load, [&](OpId op) { return mayPrecedeEnd(op, loop); });
}

bool AnalyzedKernel::mayPrecedeEnd(OpId op, OpId loop) const {
  for (OpId outer = loop; outer != kNoOp; outer = structure.parentOf(outer)) {
    if (isLoop(fn.op(outer).kind) && structure.isWithin(op, outer)) return true;
    if (comesBefore(op, outer)) return true;
  }
  return false;
}

bool AnalyzedKernel::programsInteract() const { return !waits_.empty(); }

bool AnalyzedKernel::isPlainBranch(OpId op) const {
  bool isPlain = fn.op(op).kind == OpKind::If && !fn.hasEffects(op);
  for (const BlockId region : fn.op(op).regions) {
    fn.walk(region, [&](OpId inner) {
      const OpKind kind = fn.op(inner).kind;
      isPlain &= kind != OpKind::Dot && kind != OpKind::InlineAsm && !isLoop(kind);
    });
  }
  return isPlain;
}

Values AnalyzedKernel::inputsOf(OpId op) const {
  Values inputs = fn.op(op).operands;
  for (const BlockId region : fn.op(op).regions) {
    fn.walk(region, [&](OpId inner) {
      inputs.insert(inputs.end(), fn.op(inner).operands.begin(), fn.op(inner).operands.end());
    });
  }
  return inputs;
}

std::vector<OpId> AnalyzedKernel::operationsBehind(ValueId value) const {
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

OpId AnalyzedKernel::dotBehind(ValueId value) const {
  const Op* op = fn.definer(value);
  for (; op; op = fn.definer(value)) {
    if (isElementwise(op->kind)) {
      value = op->kind == OpKind::Select ? op->ifTrue() : op->lhs();
    } else if (op->results.size() == 1 && isPlainBranch(fn.definerId(value))) {
      value = fn.yielded(op->regions[0])[0];
    } else {
      break;
    }
  }
  return op && op->kind == OpKind::Dot ? fn.definerId(value) : kNoOp;
}

OpId AnalyzedKernel::ancestorIn(BlockId block, OpId op) const {
  while (op != kNoOp && structure.blockOf(op) != block) op = structure.parentOf(op);
  return op;
}

bool AnalyzedKernel::comesBefore(OpId op, OpId other) const {
  const BlockId block = structure.blockOf(other);
  const std::vector<OpId>& ops = fn.block(block).ops;
  return std::ranges::find(ops, ancestorIn(block, op)) < std::ranges::find(ops, other);
}

bool AnalyzedKernel::hasDotWithin(OpId op) const {
  return std::ranges::any_of(dots, [&](OpId dot) { return structure.isWithin(dot, op); });
}

OpId AnalyzedKernel::innermostLoop(OpId op) const {
  for (OpId outer = structure.parentOf(op); outer != kNoOp; outer = structure.parentOf(outer)) {
    if (isLoop(fn.op(outer).kind) && !fn.op(outer).isLoopOverPrograms()) return outer;
  }
  return kNoOp;
}

OpId AnalyzedKernel::loopOf(OpId op) const {
  const OpId parent = structure.parentOf(op);
  return parent != kNoOp && fn.op(parent).kind == OpKind::For ? parent : kNoOp;
}

int64_t bytesOf(const Function& fn, ValueId tile) { return fn.type(tile).elementCount() * byteSize(fn.dtype(tile)); }

bool isAlias(const Function& fn, const Op& op) {
  return (op.kind == OpKind::View || op.kind == OpKind::Reshape) &&
         fn.type(op.result()).elementCount() == fn.type(op.source()).elementCount();
}

bool isAtomicAccess(const Function& fn, const Op& op) {
  if (op.kind == OpKind::Load) return op.isVolatile() && fn.type(op.result()).isScalar();
  return op.isAtomic();
}

}  // namespace despina::gpu
