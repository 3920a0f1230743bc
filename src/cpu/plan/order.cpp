#include "cpu/plan/order.h"

namespace despina::cpu {

using namespace ir;

bool isScalarArithmetic(const Function& fn, const Op& op) {
  return (info(op.kind).family == Family::Source || isElementwise(op.kind)) && fn.type(op.result()).isScalar();
}

Order::Order(const Function& fn, const analysis::Structure& structure) : fn_(fn), structure_(structure) {
  number(Function::body());
}

void Order::number(BlockId block) {
  for (const ValueId argument : fn_.block(block).arguments) latestInputs_[argument] = argument;
  for (const OpId id : fn_.block(block).ops) {
    const Op& op = fn_.op(id);
    positions_[id] = static_cast<int>(ops_.size());
    ops_.push_back(id);
    if (info(op.kind).family == Family::Control) {
      for (const BlockId region : op.regions) number(region);
    }
    ends_[id] = static_cast<int>(ops_.size()) - 1;
    if (!isScalarArithmetic(fn_, op)) {
      for (const ValueId result : op.results) latestInputs_[result] = result;
      continue;
    }
    ValueId& latest = latestInputs_[op.result()];
    for (const ValueId operand : op.operands) {
      if (positionOf(latestInputs_[operand]) > positionOf(latest)) latest = latestInputs_[operand];
    }
  }
}

/// The position after which the value exists.
int Order::positionOf(ValueId value) const {
  if (value == kNoValue) return -1;
  if (fn_.definerId(value) != kNoOp) return end(fn_.definerId(value));
  const OpId owner = structure_.ownerOf(structure_.blockOf(value));
  return owner == kNoOp ? -1 : position(owner);
}

bool Order::isComputableAt(ValueId scalar, OpId op) const {
  const ValueId input = latestInputs_[scalar];
  if (input == kNoValue) return true;
  const Block& home = fn_.block(structure_.blockOf(input));
  return positionOf(input) < position(op) && position(home.ops.front()) <= position(op) &&
         position(op) <= position(home.ops.back());
}

}  // namespace despina::cpu
