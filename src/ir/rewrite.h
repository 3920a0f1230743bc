#pragma once

#include <functional>

#include "ir/builder.h"

namespace despina::ir {

/// Calls `visit` for each operation, before those in its regions, with a builder that inserts in front of it.
void forEachOp(Function& fn, const std::function<void(OpId, Builder&)>& visit, BlockId block = Function::body());

/// Turns `op` into another operation with the same results, so that their uses need not change.
void replace(Op& op, OpKind kind, Values operands, Attributes attributes, std::vector<BlockId> regions = {});

/// Makes `op` give `value` as its one result, so that its uses need not change. Simplifying then removes it.
void forward(Op& op, ValueId value);

/// Appends copies of operations, regions and all. Copies use each other's results, and otherwise the original operands.
class Cloner {
 public:
  explicit Cloner(Builder& out) : out_(out) {}

  void map(ValueId original, ValueId replacement) { copies_[original] = replacement; }
  ValueId operator[](ValueId original) const { return copies_[original] == kNoValue ? original : copies_[original]; }
  void clone(const std::vector<OpId>& ops) { cloneInto(out_, ops); }

 private:
  void cloneInto(Builder out, const std::vector<OpId>& ops);

  Builder& out_;
  IdMap<ValueId, ValueId> copies_{kNoValue};
};

}  // namespace despina::ir
