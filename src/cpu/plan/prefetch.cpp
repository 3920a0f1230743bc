#include "cpu/plan/prefetch.h"

#include <algorithm>

namespace despina::cpu {

using namespace ir;

namespace {

/// A store takes at least as long as this many instructions.
constexpr int kBusy = 10;

struct Host {
  OpId op;
  int64_t elements;
  int weight;
};

std::optional<Host> asHost(const Function& fn, const Fusion& fusion, OpId id) {
  const Op& op = fn.op(id);
  if (op.kind == OpKind::Store)
    return Host{id, fn.type(op.operands[2]).elementCount(), std::max(fusion.weigh(op.operands), kBusy)};
  if (op.kind == OpKind::Reduce) return Host{id, fn.type(op.operands[0]).elementCount(), fusion.weigh(op.operands)};
  if (op.kind == OpKind::Yield && !op.operands.empty())
    return Host{id, fn.type(op.operands[0]).elementCount(), fusion.weigh(op.operands)};
  if (!isElementwise(op.kind) || !fusion.isKept(op.result())) return std::nullopt;
  return Host{id, fn.type(op.result()).elementCount(), fusion.weigh(op.operands)};
}

void planBlock(const Function& fn, const Order& order, const Fusion& fusion, BlockId block, PrefetchPlan& plan) {
  const std::vector<OpId>& ops = fn.block(block).ops;
  std::vector<Host> hosts;
  for (const OpId id : ops) {
    if (fn.op(id).kind == OpKind::Dot) return;
    if (const std::optional<Host> host = asHost(fn, fusion, id)) hosts.push_back(*host);
  }
  for (const OpId id : ops) {
    const Op& load = fn.op(id);
    if (load.kind != OpKind::Load || contiguousAxis(fn, load) == kNoAxis || !fn.type(load.operands[0]).isScalar())
      continue;
    // The hardware follows a single row by itself.
    const Type& type = fn.type(load.result());
    const bool isOneRow = type.shape[contiguousAxis(fn, load)] == type.elementCount();
    const int earliest =
        (fusion.isKept(load.result()) ? order.position(id) : fusion.firstRead(load.result())) + (isOneRow ? 1 : 0);
    const Host* best = nullptr;
    for (const Host& host : hosts) {
      const bool isLongEnough = !isOneRow || host.weight >= kBusy;
      if (isLongEnough && order.position(host.op) >= earliest && host.elements == type.elementCount() &&
          (!best || host.weight > best->weight))
        best = &host;
    }
    if (best) plan[best->op].push_back(id);
  }
}

}  // namespace

PrefetchPlan planPrefetching(const Function& fn, const Order& order, const Fusion& fusion) {
  PrefetchPlan plan;

  planBlock(fn, order, fusion, Function::body(), plan);
  for (const OpId id : order.ops()) {
    if (info(fn.op(id).kind).family != Family::Control) continue;
    for (const BlockId region : fn.op(id).regions) planBlock(fn, order, fusion, region, plan);
  }
  return plan;
}

}  // namespace despina::cpu
