#include "gpu/tile/shared_use.h"

#include "gpu/plan/collectives.h"

namespace despina::gpu {

using namespace ir;

namespace {

SharedUse useOf(const std::optional<Conversion>& conversion) {
  if (!conversion) return {};
  return {.scratchBytes = conversion->scratchBytes(), .hasBarrier = !conversion->staysInWarps()};
}

/// For a tile that all threads write, and then read in another order.
SharedUse exchangeOf(const Type& type) {
  return {.scratchBytes = static_cast<int>(type.elementCount()) * byteSize(type.dtype), .hasBarrier = true};
}

std::vector<int> buffersOf(const TileKernel& tile, const Op& op) {
  std::vector<int> buffers;
  for (const OpId load : tile.groupOf(op).loads) buffers.push_back(tile.plan.bufferOf(load));
  return buffers;
}

}  // namespace

bool sharesResult(const TileKernel& tile, OpId atomic) {
  return !tile.kernel.structure.uses(tile.kernel.fn.op(atomic).result()).empty() &&
         tile.layouts.accesses.at(atomic).hasCopies();
}

SharedUse SharedUse::of(const TileKernel& tile, OpId id) {
  const Function& fn = tile.consumer.fn;
  const Op& op = fn.op(id);
  if (!tile.consumer.runsInPlace[id]) return {};
  if (const auto store = tile.tmaStores.stores.find(id); store != tile.tmaStores.stores.end())
    return {.hasBarrier = store->second.mayFollowItself};
  if (isAtomicAccess(fn, op)) return sharesResult(tile, id) ? exchangeOf(fn.type(op.result())) : SharedUse();
  const bool isOwnBuffer = op.attributes.is<BufferAttributes>() && tile.bufferOf(op).feed == Feed::Registers;
  const std::vector<int> own = isOwnBuffer ? std::vector{TileKernel::bufferNumber(op)} : std::vector<int>();
  switch (op.kind) {
    case OpKind::Barrier:
    case OpKind::AwaitCopies: return {.hasBarrier = true};
    case OpKind::Dot: return {.hasBarrier = tile.plan.isTcgen05(id)};
    case OpKind::Convert: return useOf(tile.conversions.at(id));
    case OpKind::Reduce:
    case OpKind::Scan: return useOf(CollectivePlan::of(fn, tile.layouts, op).exchange);
    case OpKind::Gather: return exchangeOf(fn.type(op.source()));
    case OpKind::Acquire: return {.opens = own, .hasBarrier = tile.bufferOf(op).isShifted};
    case OpKind::Release: return {.closes = own};
    case OpKind::StartCopies: return {.opens = buffersOf(tile, op)};
    case OpKind::EndCopies: return {.closes = buffersOf(tile, op)};
    default: return {};
  }
}

}  // namespace despina::gpu
