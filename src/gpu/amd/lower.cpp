#include "gpu/amd/lower.h"

#include "gpu/amd/debugging.h"
#include "gpu/amd/mfma.h"
#include "gpu/lower/blocks.h"
#include "gpu/lower/debugging.h"

namespace despina::gpu::amd {

using namespace ir;

namespace {

/// Says whether the operation was one of ours.
bool lowerOwn(LlvmModule& module, Role& role, const Buffers& buffers, OpId id) {
  const Op& op = role.fn.op(id);
  if (op.kind == OpKind::Dot && role.plan.dots.at(id).unit == Unit::Mma) {
    role.bind(op.result(), lowerMfma(role, buffers, id));
  } else if (op.kind == OpKind::Print) {
    lowerPrint(module, role, op);
  } else if (op.kind == OpKind::Assert) {
    role.code.rarely(assertionFails(role, op), [&] { role.code.append({inst::Trap{}}); }, false);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Program lower(const TileKernel& tile, const Registers& registers, const TargetInfo& target) {
  LlvmModule module(tile.kernel.fn, target);
  Threads threads(module, module.read(inst::Read::Source::Thread), tile.consumer.warps, 0);
  Role role(tile, tile.consumer, registers, threads);
  Buffers buffers(role);
  lowerBlocks(role, buffers,
              [&](std::span<const OpId> ops) -> size_t { return lowerOwn(module, role, buffers, ops[0]) ? 1 : 0; });
  return module.finish(tile.consumer.warps, tile.shared.bytes, registers.areLimited ? registers.atLaunch : 0);
}

}  // namespace despina::gpu::amd
