#include "analysis/spans.h"

#include <algorithm>

namespace despina::analysis {

using namespace ir;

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
                            (op.kind == OpKind::Constant && op.attributes.bits != 0);
    if (givesPointer && isFromBits) isSmall = false;
    if (accesses && byteSize(fn.dtype(op.operands[2])) < unit) isSmall = false;
    if (op.kind == OpKind::Offset && op.attributes.scale < unit) isSmall = false;
  });
  return isSmall;
}

}  // namespace despina::analysis
