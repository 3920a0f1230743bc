#include "passes/accumulators.h"

#include "analysis/structure.h"
#include "ir/element.h"

namespace despina::passes {

using namespace ir;

void fuseAccumulators(Function& fn) {
  const analysis::Structure structure(fn);
  fn.walk(Function::body(), [&](OpId id) {
    Op& sum = fn.op(id);
    for (int side = 1; side >= 0 && sum.kind == OpKind::Add; --side) {
      const ValueId product = sum.operands[side];
      const Op* dot = fn.definer(product, OpKind::Dot);
      if (!dot || fn.constantBits(dot->operands[2]) != 0) continue;
      if (isFloat(fn.dtype(product)) && !fn.allowsContraction) continue;
      if (structure.uses(product).size() != 1 || structure.blockOf(product) != structure.blockOf(id)) continue;
      // Tensor cores keep fewer bits of an fp8 sum; a separate addition is how authors avoid that.
      if (isFloat8(fn.dtype(dot->lhs())) && !dot->isScaledDot()) continue;
      const ValueId addend = sum.operands[1 - side];
      sum.kind = OpKind::Dot;
      sum.operands = dot->operands;
      sum.operands[2] = addend;
      sum.attributes = dot->attributes;
      sum.location = dot->location;
    }
  });
}

}  // namespace despina::passes
