#include "analysis/structure.h"

#include "ir/control.h"

namespace despina::analysis {

using namespace ir;

Structure::Structure(const Function& fn) : fn_(fn) { record(Function::body(), 0); }

void Structure::record(BlockId block, int depth) {
  depths_[block] = depth;
  for (const ValueId argument : fn_.block(block).arguments) valueBlocks_[argument] = block;
  for (const OpId id : fn_.block(block).ops) {
    const Op& op = fn_.op(id);
    opBlocks_[id] = block;
    for (int i = 0; i < op.operands.size(); ++i) uses_[op.operands[i]].push_back({id, i});
    for (const ValueId result : op.results) valueBlocks_[result] = block;
    for (const BlockId region : op.regions) {
      owners_[region] = id;
      record(region, depth + (isLoop(op.kind) ? 1 : 0));
    }
  }
}

bool Structure::isWithin(BlockId block, OpId outer) const {
  for (OpId owner = ownerOf(block); owner != kNoOp; owner = parentOf(owner)) {
    if (owner == outer) return true;
  }
  return false;
}

Values Structure::sources(ValueId value) const {
  const OpId id = fn_.definer(value) ? fn_.definerId(value) : ownerOf(blockOf(value));
  if (id == kNoOp || info(fn_.op(id).kind).family != Family::Control) return {};
  const auto channels = channelsOf(fn_, id);
  const Values& results = fn_.op(id).results;
  for (size_t i = 0; i < results.size(); ++i) {
    bool matches = results[i] == value;
    for (const auto& list : channels.arguments) matches |= list[i] == value;
    if (matches) return {channels.sources[0][i], channels.sources[1][i]};
  }
  return {};
}

Values Structure::destinations(Use use) const {
  const Op& user = fn_.op(use.op);
  const OpId id = user.kind == OpKind::Yield ? parentOf(use.op) : use.op;
  if (id == kNoOp || info(fn_.op(id).kind).family != Family::Control) return {};
  const auto channels = channelsOf(fn_, id);
  for (const auto& source : channels.sources) {
    if (source.values != &user.operands || use.operand < source.first) continue;
    const size_t i = use.operand - source.first;
    Values found{fn_.op(id).results[i]};
    for (const auto& list : channels.arguments) found.push_back(list[i]);
    return found;
  }
  return {};
}

}  // namespace despina::analysis
