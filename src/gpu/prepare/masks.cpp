#include "gpu/prepare/masks.h"

#include "gpu/analysis/kernel.h"
#include "gpu/prepare/guard.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

void skipIdleMasks(Function& fn) {
  IdMap<OpId, bool> isWanted;
  {
    const AnalyzedKernel kernel(fn);
    fn.walk(Function::body(), [&](OpId id) {
      const Op& op = fn.op(id);
      const OpId loop = kernel.loopOf(id);
      // A loop of a few steps is the author's own way to visit the diagonal.
      isWanted[id] = op.kind == OpKind::Select && loop != kNoOp && kernel.dotBehind(op.ifTrue()) != kNoOp &&
                     kernel.integers.range(fn.op(loop).tripCount()).high > 4 && !fn.op(loop).loop().isBrief;
    });
  }
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (!isWanted[id]) return;
    Guard isIdle(out);
    if (!isIdle.require(op.condition())) return;
    Builder skipped = out.at(fn.addBlock());
    skipped.yield({op.ifTrue()});
    Builder masked = out.at(fn.addBlock());
    masked.yield({masked.select(op.condition(), op.ifTrue(), op.ifFalse())});
    replace(op, OpKind::If, {isIdle.holds()}, {}, {skipped.block, masked.block});
  });
}

}  // namespace despina::gpu
