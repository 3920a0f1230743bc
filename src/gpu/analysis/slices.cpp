#include "gpu/analysis/slices.h"

#include <algorithm>
#include <functional>

namespace despina::gpu {

using namespace ir;

namespace {

enum class Extent : uint8_t { OneIteration, AllIterations };

/// Whether `accepts` holds for all of the load's slice that lies in its own block.
bool holdsInSlice(const AnalyzedKernel& kernel, OpId load, Extent extent, const std::function<bool(ValueId)>& accepts) {
  std::set<ValueId> seen;
  for (Values pending = kernel.fn.op(load).operands; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (kernel.structure.blockOf(value) != kernel.structure.blockOf(load) || !seen.insert(value).second) continue;
    if (!accepts(value)) return false;
    if (const Op* op = kernel.fn.definer(value)) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    } else if (extent == Extent::AllIterations) {
      std::ranges::copy(kernel.structure.sources(value), std::back_inserter(pending));
    }
  }
  return true;
}

}  // namespace

bool isRematerializable(const Op& op) {
  return isElementwise(op.kind) || info(op.kind).family == Family::Source || op.kind == OpKind::View ||
         op.kind == OpKind::Reshape;
}

bool isAddressableAhead(const AnalyzedKernel& kernel, OpId load) {
  const OpId loop = kernel.loopOf(load);
  return holdsInSlice(kernel, load, Extent::OneIteration, [&](ValueId value) {
    const Op* op = kernel.fn.definer(value);
    if (!op) return value == kernel.iterationOf(loop);
    return op->kind == OpKind::Load ? kernel.isStable(kernel.fn.definerId(value)) : isRematerializable(*op);
  });
}

bool isAddressableInTurn(const AnalyzedKernel& kernel, OpId load) {
  const OpId loop = kernel.loopOf(load);
  return holdsInSlice(kernel, load, Extent::AllIterations, [&](ValueId value) {
    const Op* op = kernel.fn.definer(value);
    if (!op) return kernel.fn.type(value).isScalar();
    return op->kind == OpKind::Load ? kernel.isStableThrough(kernel.fn.definerId(value), loop)
                                    : isRematerializable(*op);
  });
}

Values recurrencesOf(const AnalyzedKernel& kernel, OpId load) {
  Values found;
  holdsInSlice(kernel, load, Extent::AllIterations, [&](ValueId value) {
    if (!kernel.fn.definer(value) && value != kernel.iterationOf(kernel.loopOf(load))) found.push_back(value);
    return true;
  });
  return found;
}

bool isAddressableAtTop(const AnalyzedKernel& kernel, OpId load) {
  return holdsInSlice(kernel, load, Extent::OneIteration, [&](ValueId value) {
    const Op* op = kernel.fn.definer(value);
    return !op || isRematerializable(*op);
  });
}

bool hasIndexLoads(const AnalyzedKernel& kernel, OpId load) {
  return !holdsInSlice(kernel, load, Extent::OneIteration,
                       [&](ValueId value) { return !kernel.fn.definer(value, OpKind::Load); });
}

bool ProducerSlice::add(OpId load) {
  return kernel_->isStable(load) && addControl(kernel_->structure.parentOf(load)) &&
         addAll(kernel_->fn.op(load).operands);
}

bool ProducerSlice::addAll(const Values& all) {
  return std::ranges::all_of(all, [&](ValueId value) { return addValue(value); });
}

bool ProducerSlice::addControl(OpId id) {
  if (id == kNoOp || !control.insert(id).second) return true;
  const Op& op = kernel_->fn.op(id);
  const ValueId steering = op.kind == OpKind::While ? kernel_->fn.yielded(op.regions[0])[0] : op.steering();
  return addValue(steering) && addControl(kernel_->structure.parentOf(id));
}

bool ProducerSlice::addValue(ValueId value) {
  if (!values.insert(value).second) return true;
  const Function& fn = kernel_->fn;
  const Op* op = fn.definer(value);
  if (op && op->kind == OpKind::Load) return add(fn.definerId(value));
  if (op && info(op->kind).family != Family::Control) return isRematerializable(*op) && addAll(op->operands);
  const analysis::Structure& structure = kernel_->structure;
  return fn.type(value).isScalar() && addAll(structure.sources(value)) &&
         addControl(op ? fn.definerId(value) : structure.ownerOf(structure.blockOf(value)));
}

}  // namespace despina::gpu
