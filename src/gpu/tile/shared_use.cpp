#include "gpu/tile/shared_use.h"

#include "gpu/plan/collectives.h"
#include "ir/cases.h"
#include "support/check.h"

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

/// The operation's buffer, if the consumers fill it themselves.
std::vector<int> ownBufferOf(const TileKernel& tile, const Op& op) {
  return tile.bufferOf(op).feed == Feed::Registers ? std::vector{TileKernel::bufferNumber(op)} : std::vector<int>();
}

SharedUse useOfSchedule(const TileKernel& tile, OpId id) {
  const Op& op = tile.consumer.fn.op(id);
  switch (op.kind) {
    case OpKind::Convert: return useOf(tile.conversions.at(id));
    case OpKind::Acquire: return {.opens = ownBufferOf(tile, op), .hasBarrier = tile.bufferOf(op).isShifted};
    case OpKind::Release: return {.closes = ownBufferOf(tile, op)};
    case OpKind::StartCopies: return {.opens = buffersOf(tile, op)};
    case OpKind::AwaitCopies: return {.hasBarrier = true};
    case OpKind::EndCopies: return {.closes = buffersOf(tile, op)};
    case OpKind::AwaitDots:
    case OpKind::TmemStore:
    case OpKind::TmemLoad:
    case OpKind::Fill:
    case OpKind::CopyNext:
    case OpKind::LoadFirst:
    case OpKind::TakeLoads:
    case OpKind::LoadNext:
    case OpKind::LoadEarly:
    case OpKind::Prefetch:
    case OpKind::TakeTurn:
    case OpKind::PassTurn: return {};
    case DESPINA_FAMILIES(Source, Statement): break;
  }
  internalError("not an operation of the schedule");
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
  switch (op.kind) {
    case DESPINA_FAMILY(Memory):
      return isAtomicAccess(fn, op) && sharesResult(tile, id) ? exchangeOf(fn.type(op.result())) : SharedUse();
    case OpKind::Barrier: return {.hasBarrier = true};
    case OpKind::Dot: return {.hasBarrier = tile.plan.isTcgen05(id)};
    case OpKind::Reduce:
    case OpKind::Scan: return useOf(CollectivePlan::of(fn, tile.layouts, op).exchange);
    case OpKind::Gather: return exchangeOf(fn.type(op.source()));
    case OpKind::Histogram: return exchangeOf(fn.type(op.result()));
    case DESPINA_FAMILY(Schedule): return useOfSchedule(tile, id);
    case DESPINA_FAMILY(Source):
    case DESPINA_ELEMENTWISE:
    case OpKind::View:
    case OpKind::Reshape:
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::InlineAsm:
    case DESPINA_FAMILY(Control):
    case OpKind::Print:
    case OpKind::Assert:
    case OpKind::Assume: break;
  }
  return {};
}

}  // namespace despina::gpu
