#include "passes/branches.h"

#include <algorithm>

#include "analysis/integers.h"
#include "ir/access.h"
#include "ir/rewrite.h"

namespace despina::passes {

using namespace ir;

namespace {

bool areSame(const Function& fn, ValueId a, ValueId b) {
  return a == b || (fn.type(a) == fn.type(b) && fn.constantBits(a) && fn.constantBits(a) == fn.constantBits(b));
}

/// Whether one load can stand for both, and lose none of the structure that they have.
bool areAlike(const Function& fn, analysis::Integers& integers, const Op& first, const Op& second) {
  const Access a = Access::of(first);
  const Access b = Access::of(second);
  if (first.isVolatile() || second.isVolatile() || a.box.size() != b.box.size()) return false;
  for (size_t axis = 0; axis < a.box.size(); ++axis) {
    if (integers.exact(a.box[axis].stride) != integers.exact(b.box[axis].stride)) return false;
  }
  const auto canChoose = [&](ValueId x, ValueId y) {
    return x == y || (fn.type(x).isScalar() && fn.type(y).isScalar());
  };
  return areSame(fn, a.value, b.value) && canChoose(a.pointer, b.pointer) && canChoose(a.mask, b.mask);
}

/// Whether the region yields each of its loads once, and uses them for nothing else, and has no other effects.
bool onlyLoads(const Function& fn, BlockId region) {
  Values loaded;
  for (const OpId id : fn.block(region).ops) {
    const Op& op = fn.op(id);
    if (op.kind == OpKind::Yield) break;
    if (std::find_first_of(op.operands.begin(), op.operands.end(), loaded.begin(), loaded.end()) != op.operands.end())
      return false;
    if (op.kind == OpKind::Load) {
      loaded.push_back(op.result());
    } else if (!op.regions.empty() || fn.hasEffects(id)) {
      return false;
    }
  }
  const Values& yielded = fn.yielded(region);
  return !loaded.empty() && std::is_permutation(loaded.begin(), loaded.end(), yielded.begin(), yielded.end());
}

bool choosesLoads(const Function& fn, analysis::Integers& integers, const Op& branch) {
  if (branch.kind != OpKind::If || !onlyLoads(fn, branch.regions[0]) || !onlyLoads(fn, branch.regions[1])) return false;
  const Values& taken = fn.yielded(branch.regions[0]);
  return std::equal(taken.begin(), taken.end(), fn.yielded(branch.regions[1]).begin(),
                    [&](ValueId a, ValueId b) { return areAlike(fn, integers, *fn.definer(a), *fn.definer(b)); });
}

/// Gives what replaces the results. The branch itself is left to die.
Values merge(Function& fn, const Op& branch, Builder& out) {
  Cloner cloner(out);
  Values loaded;
  for (const BlockId region : branch.regions) {
    std::vector<OpId> pure = fn.block(region).ops;
    std::erase_if(pure, [&](OpId id) { return fn.op(id).kind == OpKind::Load || fn.op(id).kind == OpKind::Yield; });
    cloner.clone(pure);
  }
  for (size_t i = 0; i < branch.results.size(); ++i) {
    const Op& first = *fn.definer(fn.yielded(branch.regions[0])[i]);
    const Op& second = *fn.definer(fn.yielded(branch.regions[1])[i]);
    out.location = first.location;
    Values operands;
    for (size_t n = 0; n < first.operands.size(); ++n) {
      const ValueId a = cloner[first.operands[n]];
      const ValueId b = cloner[second.operands[n]];
      operands.push_back(areSame(fn, a, b) ? a : out.select(branch.operands[0], a, b));
    }
    loaded.push_back(out.emit(OpKind::Load, operands, fn.type(first.result()), first.attributes));
  }
  return loaded;
}

}  // namespace

void mergeBranchedLoads(Function& fn) {
  const analysis::Structure structure(fn);
  analysis::Integers integers(fn, structure);
  IdMap<ValueId, ValueId> replacements{kNoValue};
  forEachOp(fn, [&](OpId id, Builder& out) {
    const Op& op = fn.op(id);
    if (!choosesLoads(fn, integers, op)) return;
    const Values loaded = merge(fn, op, out);
    for (size_t i = 0; i < loaded.size(); ++i) replacements[op.results[i]] = loaded[i];
  });
  fn.walk(Function::body(), [&](OpId id) {
    for (ValueId& operand : fn.op(id).operands) {
      if (replacements[operand] != kNoValue) operand = replacements[operand];
    }
  });
}

}  // namespace despina::passes
