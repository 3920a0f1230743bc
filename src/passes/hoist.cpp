#include "passes/hoist.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/control.h"

namespace despina::passes {

using namespace ir;

namespace {

/// Moves the invariant operations of a loop's region to the end of `outside`.
void hoistFrom(Function& fn, BlockId region, std::vector<OpId>& outside) {
  Block& block = fn.block(region);
  std::unordered_set<ValueId> varying(block.arguments.begin(), block.arguments.end());
  for (const OpId id : std::exchange(block.ops, {})) {
    const Op& op = fn.op(id);
    const bool stays =
        info(op.kind).family == Family::Control || fn.hasEffects(id) ||
        std::any_of(op.operands.begin(), op.operands.end(), [&](ValueId v) { return varying.contains(v); });
    (stays ? block.ops : outside).push_back(id);
    if (stays) varying.insert(op.results.begin(), op.results.end());
  }
}

void hoistWithin(Function& fn, BlockId block) {
  std::vector<OpId>& ops = fn.block(block).ops;
  for (const OpId id : std::exchange(ops, {})) {
    for (const BlockId region : fn.op(id).regions) {
      hoistWithin(fn, region);
      if (isLoop(fn.op(id).kind)) hoistFrom(fn, region, ops);
    }
    ops.push_back(id);
  }
}

}  // namespace

void hoistInvariants(Function& fn) { hoistWithin(fn, Function::body()); }

}  // namespace despina::passes
