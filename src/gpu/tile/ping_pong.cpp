#include "gpu/tile/ping_pong.h"

#include <algorithm>

#include "gpu/tile/shared_use.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// A turn must be short, and must not wait for the other warpgroup, which is waiting for the turn.
bool fitsInTurn(const TileKernel& tile, OpId id) {
  const Function& fn = tile.consumer.fn;
  const Op& op = fn.op(id);
  if (!tile.consumer.runsInPlace[id] || tile.isWgmma(id)) return true;
  if (op.kind == OpKind::Acquire) return tile.bufferOf(op).isProduced() && !SharedUse::of(tile, id).hasBarrier;
  return op.kind == OpKind::Release || (isElementwise(op.kind) && fn.type(op.result()).isScalar());
}

bool addTurn(TileKernel& tile, BlockId body) {
  std::vector<OpId>& ops = tile.consumer.fn.block(body).ops;
  const auto isIssue = [&](OpId id) { return tile.isWgmma(id); };
  const auto isAwait = [&](OpId id) { return tile.consumer.fn.op(id).kind == OpKind::AwaitDots; };
  const auto firstIssue = std::ranges::find_if(ops, isIssue);
  const auto firstAwait = std::ranges::find_if(ops, isAwait);
  if (std::count_if(ops.begin(), firstAwait, isIssue) < 2 || std::any_of(firstAwait, ops.end(), isIssue)) return false;
  if (std::count_if(firstAwait, ops.end(), isAwait) < 2) return false;
  if (!std::all_of(firstIssue, firstAwait, [&](OpId id) { return fitsInTurn(tile, id); })) return false;
  const LocationId location = tile.consumer.fn.op(*firstIssue).location;
  const auto start = firstIssue - ops.begin();
  ops.insert(firstAwait, tile.consumer.add(OpKind::PassTurn, location));
  ops.insert(ops.begin() + start, tile.consumer.add(OpKind::TakeTurn, location));
  return true;
}

/// Only the innermost of nested loops gets turns. Says whether there was one.
bool addTurnsWithin(TileKernel& tile, BlockId block) {
  bool found = false;
  for (const OpId id : tile.consumer.fn.block(block).ops) {
    const Op& op = tile.consumer.fn.op(id);
    for (const BlockId region : op.regions)
      found |= addTurnsWithin(tile, region) || (op.kind == OpKind::For && addTurn(tile, region));
  }
  return found;
}

}  // namespace

void addPingPong(TileKernel& tile) {
  if (tile.consumer.warps == 2 * kWarpsPerGroup) tile.usesPingPong = addTurnsWithin(tile, Function::body());
}

}  // namespace despina::gpu
