#include "analysis/spans.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/structure.h"

namespace despina::analysis {

using namespace ir;

namespace {

/// How much a result grows from one program to the next along `axis`, given that of the operands. A factor that is
/// unknown, or too large to be a block size, counts as 1.
int64_t stepOf(const Function& fn, const Op& op, int axis, const IdMap<ValueId, int64_t>& steps) {
  const auto step = [&](int i) { return steps[op.operands[i]]; };
  const auto constant = [&](int i) {
    ValueId value = op.operands[i];
    while (const Op* view = fn.definer(value, OpKind::View)) value = view->operands[0];
    return fn.constantInteger(value);
  };
  const auto scaled = [&](int i, int64_t factor) {
    return std::abs(step(i) * factor) <= kLargestBlock ? step(i) * factor : step(i);
  };
  switch (op.kind) {
    case OpKind::ProgramId: return op.grid().axis == axis ? 1 : 0;
    case OpKind::Add: return step(0) + step(1);
    case OpKind::Sub: return step(0) - step(1);
    case OpKind::Mul: return scaled(0, constant(1).value_or(1)) + scaled(1, constant(0).value_or(1));
    case OpKind::Shl: return scaled(0, int64_t{1} << (constant(1).value_or(0) & 31));
    case OpKind::Div: return constant(1) > 0 ? step(0) / constant(1).value_or(1) : 0;
    case OpKind::Hint:
    case OpKind::View:
    case OpKind::Reshape: return step(0);
    default: return 0;
  }
}

int32_t mostProgramsAlong(const Function& fn, const Structure& structure, int axis) {
  IdMap<ValueId, int64_t> steps;
  IdMap<ValueId, int64_t> longest;  // of the steps on the way to a value
  int64_t longestInAddress = 0;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    const Family family = info(op.kind).family;
    if (op.kind == OpKind::Offset) longestInAddress = std::max(longestInAddress, longest[op.operands[1]]);
    for (int i = 0; family == Family::Control && i < op.operands.size(); ++i) {
      for (const ValueId destination : structure.destinations({id, i})) {
        steps[destination] = steps[op.operands[i]];
        longest[destination] = std::max(longest[destination], longest[op.operands[i]]);
      }
    }
    const bool computes = isElementwise(op.kind) || family == Family::Shape || family == Family::Source;
    const bool mixesBits = op.kind == OpKind::And || op.kind == OpKind::Xor;
    if (!computes || mixesBits || op.results.size() != 1 || !isSigned(fn.dtype(op.result()))) return;
    const ValueId result = op.result();
    if (fn.dtype(result) == DType::I32)
      steps[result] = std::clamp<int64_t>(stepOf(fn, op, axis, steps), -kLargestBlock, kLargestBlock);
    longest[result] = std::abs(steps[result]);
    for (const ValueId operand : op.operands) longest[result] = std::max(longest[result], longest[operand]);
  });
  return longestInAddress > 1 ? static_cast<int32_t>(kModerateLimit / longestInAddress) : INT32_MAX;
}

}  // namespace

bool hasSmallTensors(const Function& fn) {
  int unit = 1;
  const Values& arguments = fn.block(Function::body()).arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (fn.dtype(arguments[i]) != DType::Pointer) continue;
    if (fn.parameters[i].facts.spanUnit == 0) return false;
    unit = std::max<int>(unit, fn.parameters[i].facts.spanUnit);
  }
  bool isSmall = true;
  fn.walk(Function::body(), [&](OpId id) {
    const Op& op = fn.op(id);
    const bool accesses = info(op.kind).family == Family::Memory;
    const bool givesPointer = std::ranges::any_of(op.results, [&](ValueId v) { return fn.dtype(v) == DType::Pointer; });
    const bool isFromBits = accesses || op.kind == OpKind::Bitcast || op.kind == OpKind::InlineAsm ||
                            (op.kind == OpKind::Constant && op.bits() != 0);
    if (givesPointer && isFromBits) isSmall = false;
    if (accesses && byteSize(fn.dtype(op.operands[2])) < unit) isSmall = false;
    if (op.kind == OpKind::Offset && op.scale() < unit) isSmall = false;
  });
  return isSmall;
}

Grid largestSafeGrid(const Function& fn) {
  if (!hasSmallTensors(fn)) return {INT32_MAX, INT32_MAX, INT32_MAX};
  const Structure structure(fn);
  return {mostProgramsAlong(fn, structure, 0), mostProgramsAlong(fn, structure, 1),
          mostProgramsAlong(fn, structure, 2)};
}

}  // namespace despina::analysis
