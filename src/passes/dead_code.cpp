#include "passes/dead_code.h"

#include "analysis/structure.h"
#include "ir/control.h"

namespace despina::passes {

using namespace ir;

namespace {

class Liveness {
 public:
  explicit Liveness(const Function& fn) : fn_(fn), structure_(fn) {
    fn.walk(Function::body(), [&](OpId id) {
      if (fn.op(id).regions.empty() && fn.mustRun(id)) keep(id);
    });
    while (!pending_.empty()) {
      const ValueId value = pending_.back();
      pending_.pop_back();
      if (fn.definer(value)) keep(fn.definerId(value));
      for (const ValueId source : structure_.sources(value)) need(source);
    }
  }

  bool isLive(OpId id) const { return liveOps_[id]; }
  bool isLive(ValueId value) const { return liveValues_[value]; }

 private:
  void need(ValueId value) {
    if (!liveValues_[value]) pending_.push_back(value);
    liveValues_[value] = true;
  }

  void keep(OpId id) {
    if (id == kNoOp || liveOps_[id]) return;
    liveOps_[id] = true;
    keep(structure_.parentOf(id));
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::While) return need(fn_.yielded(op.regions[0])[0]);
    if (op.kind == OpKind::If || op.kind == OpKind::For) return need(op.operands[0]);
    for (const ValueId operand : op.operands) need(operand);
    for (const BlockId region : op.regions) {
      for (const ValueId combined : fn_.yielded(region)) need(combined);
    }
  }

  const Function& fn_;
  analysis::Structure structure_;
  IdMap<OpId, bool> liveOps_;
  IdMap<ValueId, bool> liveValues_;
  Values pending_;
};

void sweepChannels(Function& fn, OpId id, const Liveness& liveness) {
  const auto channels = channelsOf(fn, id);
  for (size_t i = fn.op(id).results.size(); i-- > 0;) {
    bool isLive = liveness.isLive(fn.op(id).results[i]);
    for (const auto& list : channels.arguments) isLive |= liveness.isLive(list[i]);
    if (!isLive) eraseChannel(fn, id, i);
  }
}

void sweep(Function& fn, BlockId block, const Liveness& liveness) {
  std::erase_if(fn.block(block).ops, [&](OpId id) { return fn.op(id).kind != OpKind::Yield && !liveness.isLive(id); });
  for (const OpId id : fn.block(block).ops) {
    const Op& op = fn.op(id);
    if (!op.regions.empty() && info(op.kind).family == Family::Control) sweepChannels(fn, id, liveness);
    for (const BlockId region : op.regions) sweep(fn, region, liveness);
  }
}

}  // namespace

void removeDeadCode(Function& fn) { sweep(fn, Function::body(), Liveness(fn)); }

}  // namespace despina::passes
