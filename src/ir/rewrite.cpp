#include "ir/rewrite.h"

#include <utility>

namespace despina::ir {

void forEachOp(Function& fn, const std::function<void(OpId, Builder&)>& visit, BlockId block) {
  // The block stays whole until the end, since analyses that `visit` consults look at what it yields.
  const BlockId draft = fn.addBlock();
  for (const OpId id : fn.block(block).ops) {
    Builder out(fn, draft, fn.op(id).location);
    visit(id, out);
    for (const BlockId region : fn.op(id).regions) forEachOp(fn, visit, region);
    out.append(id);
  }
  fn.block(block).ops = std::move(fn.block(draft).ops);
}

void replace(Op& op, OpKind kind, Values operands, Attributes attributes, std::vector<BlockId> regions) {
  op = {kind,       std::move(operands), op.results, std::move(regions), attributesFor(kind, std::move(attributes)),
        op.location};
}

void forward(Op& op, ValueId value) { replace(op, OpKind::Reshape, {value}, {}); }

void Cloner::cloneInto(Builder out, const std::vector<OpId>& ops) {
  Function& fn = out.fn;
  for (const OpId id : ops) {
    Op op = fn.op(id);
    for (ValueId& operand : op.operands) operand = (*this)[operand];
    for (BlockId& region : op.regions) {
      const Block& original = fn.block(std::exchange(region, fn.addBlock()));
      for (const ValueId argument : original.arguments) map(argument, fn.addArgument(region, fn.type(argument)));
      cloneInto(out.at(region), original.ops);
    }
    out.location = op.location;
    const OpId copy = out.create(op.kind, op.operands, out.typesOf(op.results), op.attributes, op.regions);
    for (size_t i = 0; i < op.results.size(); ++i) map(op.results[i], fn.op(copy).results[i]);
  }
}

}  // namespace despina::ir
