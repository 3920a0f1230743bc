#include "analysis/overlap.h"

#include <bitset>
#include <unordered_set>

namespace despina::analysis {

using namespace ir;

namespace {

using Groups = std::bitset<256>;

/// The overlap groups that a pointer may point into; all of them if its origin is unknown.
Groups groupsOf(const Function& fn, const Structure& structure, ValueId pointer) {
  Groups groups;
  std::unordered_set<ValueId> seen;
  for (Values pending{pointer}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (const std::optional<int> parameter = fn.parameterIndex(value)) {
      const uint8_t group = fn.parameters[*parameter].facts.overlapGroup;
      if (group == 0) return Groups().set();
      groups.set(group);
      continue;
    }
    Values origins = structure.sources(value);
    if (const Op* op = fn.definer(value); op && (isElementwise(op->kind) || info(op->kind).family == Family::Shape)) {
      origins = op->operands;
      std::erase_if(origins, [&](ValueId operand) { return fn.dtype(operand) != DType::Pointer; });
    }
    if (origins.empty()) return Groups().set();
    pending.insert(pending.end(), origins.begin(), origins.end());
  }
  return groups;
}

}  // namespace

bool mayOverlap(const Function& fn, const Structure& structure, ValueId first, ValueId second) {
  return (groupsOf(fn, structure, first) & groupsOf(fn, structure, second)).any();
}

}  // namespace despina::analysis
