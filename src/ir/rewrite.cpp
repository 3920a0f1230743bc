#include "ir/rewrite.h"

#include <utility>

namespace despina::ir {

void forEachOp(Function& fn, const std::function<void(OpId, Builder&)>& visit, BlockId block) {
  for (const OpId id : std::exchange(fn.block(block).ops, {})) {
    Builder out(fn, block, fn.op(id).location);
    visit(id, out);
    for (const BlockId region : fn.op(id).regions) forEachOp(fn, visit, region);
    out.append(id);
  }
}

void forward(Op& op, ValueId value) { op = {OpKind::Reshape, {value}, op.results, {}, {}, op.location}; }

}  // namespace despina::ir
