#include "gpu/analysis/staged_loads.h"

#include <algorithm>
#include <bit>
#include <set>

#include "gpu/analysis/tma_box.h"
#include "ir/access.h"

namespace despina::gpu {

using namespace ir;

namespace {

bool feedsDot(const AnalyzedKernel& kernel, ValueId value) {
  return std::ranges::any_of(kernel.structure.uses(value), [&](analysis::Use use) {
    const Op& user = kernel.fn.op(use.op);
    return user.kind == OpKind::Dot ? use.operand < 2 : isAlias(kernel.fn, user) && feedsDot(kernel, user.result());
  });
}

/// Whether a vector, or something made of it element by element, is repeated for each row of a tile.
bool spansColumns(const AnalyzedKernel& kernel, ValueId vector) {
  const Function& fn = kernel.fn;
  std::set<ValueId> seen;
  for (Values pending{vector}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    for (const analysis::Use use : kernel.structure.uses(value)) {
      const Op& user = fn.op(use.op);
      if (isElementwise(user.kind) || isAlias(fn, user)) {
        pending.push_back(user.result());
      } else if (user.kind == OpKind::View && fn.shape(value).back() > 1 &&
                 user.axes().back() == fn.type(user.result()).rank() - 1) {
        return true;
      }
    }
  }
  return false;
}

bool isWorthStaging(const AnalyzedKernel& kernel, OpId id) {
  const Op& op = kernel.fn.op(id);
  if (op.kind != OpKind::Load || kernel.fn.type(op.result()).isScalar()) return false;
  const bool isOperand = feedsDot(kernel, op.result());
  if (!isOperand && !isBesideDot(kernel, id)) return false;
  const Panels panels = panelsOf(kernel, id);
  const AccessPattern& pattern = kernel.patternOf(id);
  // Narrower rows suit no tensor core, but packed weights that the threads unpack come in them.
  const bool isPacked = !isOperand && pattern.vector * pattern.elementBytes >= kLeastCopyBytes;
  if (panels.rowBytes() < (isPacked ? kVectorBytes : kSectorBytes)) return false;
  // A row of scales is not worth any threads' time, but by TMA it costs next to nothing.
  return panels.rowCount() >= 8 ||
         (isBesideDot(kernel, id) && panels.bytes() <= kMostVectorBytes && TmaBox::of(kernel, id, MapStyle::Wrapping));
}

}  // namespace

std::vector<OpId> stagingCandidates(const AnalyzedKernel& kernel) {
  std::vector<OpId> loads = kernel.accesses;
  std::erase_if(loads, [&](OpId id) { return !isWorthStaging(kernel, id); });
  return loads;
}

bool isColumnVector(const AnalyzedKernel& kernel, OpId load, int leastDistinct) {
  const Op& op = kernel.fn.op(load);
  if (op.kind != OpKind::Load || kernel.fn.type(op.result()).isScalar()) return false;
  const Shape& shape = kernel.fn.shape(op.result());
  const int64_t distinct = elementCount(shape) >> std::popcount(kernel.patternOf(load).uniformBits);
  return elementCount(shape) == shape.back() && distinct >= leastDistinct && spansColumns(kernel, op.result());
}

bool isBesideDot(const AnalyzedKernel& kernel, OpId load) {
  const OpId loop = kernel.loopOf(load);
  if (loop == kNoOp || kernel.fn.op(loop).isLoopOverPrograms()) return false;
  const auto depthOf = [&](OpId op) { return kernel.structure.loopDepth(kernel.fn.op(op).result()); };
  return std::ranges::any_of(
      kernel.dots, [&](OpId dot) { return kernel.structure.isWithin(dot, loop) && depthOf(dot) == depthOf(load); });
}

Panels panelsOf(const AnalyzedKernel& kernel, OpId load) {
  const Type& type = kernel.fn.type(kernel.fn.op(load).result());
  const int innerAxis = kernel.patternOf(load).innerAxis;
  return {type.shape, innerAxis >= 0 ? innerAxis : type.rank() - 1, byteSize(type.dtype)};
}

bool needsShifting(const AnalyzedKernel& kernel, OpId load) {
  const Function& fn = kernel.fn;
  const AccessPattern& pattern = kernel.patternOf(load);
  const Access access = Access::of(fn.op(load));
  if (pattern.innerAxis < 0 || access.box.empty() || pattern.vector * pattern.elementBytes >= kLeastCopyBytes)
    return false;
  const auto isEven = [&](ValueId value) {
    return fn.type(value).isScalar() || fn.shape(value)[pattern.innerAxis] == 1;
  };
  return isEven(access.pointer) && isEven(access.mask) && fn.constantBits(access.value) == 0 &&
         kernel.integers.range(access.box[pattern.innerAxis].begin).high <= 0;
}

}  // namespace despina::gpu
