#include "gpu/nvidia/rings.h"

#include <algorithm>

#include "gpu/analysis/slices.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/nvidia/shifted_rows.h"
#include "gpu/nvidia/tma.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

/// How many lanes of each warp say that a slot is empty. One would do, but where threads fill the ring,
/// compute-sanitizer would not credit it with the other lanes' reads, and would report races. All cost no more.
int speakersInWarp(const Ring& ring) { return ring.feed == Feed::ProducerCopy ? kWarpSize : 1; }

}  // namespace

void waitForPhase(Code& code, Operand barrier, Operand phase) {
  code.repeat(
      [&] {
        const Operand isDone = code.fresh(Kind::Pred);
        emit(code, "mbarrier.try_wait.parity.shared::cta.b64 {}, [{}], {}", isDone, barrier, phase);
        return code.invert(isDone);
      },
      false);
}

void initializeRings(const TileKernel& tile, Module& module) {
  const Plan& plan = tile.plan;
  Code& code = module.code;
  const Operand base = module.read(inst::Read::Source::SharedBase);
  for (size_t i = 0; i < plan.rings.size(); ++i) {
    const Ring& ring = plan.rings[i];
    if (ring.feed == Feed::AsyncCopy) continue;
    const int fillers = ring.feed == Feed::Tma ? 1 : plan.producerWarps() * kWarpSize;
    const Operand speakers =
        ring.isMulticast ? module.read(inst::Read::Source::ClusterSize) : imm(speakersInWarp(ring));
    const Operand emptiers = code.mul(speakers, imm(plan.strategy.warps));
    for (int barrier = 0; barrier < 2 * ring.slots; ++barrier) {
      emit(code, "mbarrier.init.shared::cta.b64 [{}+{}], {}", base,
           tile.shared.rings[i].barriers + barrier * SharedMemoryMap::kMbarrierBytes,
           barrier < ring.slots ? imm(fillers) : emptiers);
    }
  }
  emit(code, "fence.proxy.async.shared::cta");
  if (plan.usesMulticast()) emit(code, "fence.mbarrier_init.release.cluster");
}

Rings::Rings(PtxModule& module, Role& role, Buffers& buffers)
    : module_(module),
      role_(role),
      buffers_(buffers),
      code_(role.code),
      plan_(role.plan),
      map_(role.tileKernel.shared) {
  for (size_t ring = 0; ring < plan_.rings.size(); ++ring) {
    heads_.push_back(newCursor(0));
    tails_.push_back(newCursor(0));
  }
}

Rings::Cursor Rings::newCursor(int slot) { return {code_.variable(imm(slot)), code_.variable(imm(0))}; }

void Rings::advance(const Cursor& cursor, int slots, Operand condition) {
  const Operand wraps = slots == 1 ? truth(true) : code_.equal(cursor.slot, imm(slots - 1));
  code_.assign(cursor.phase, code_.bitXor(cursor.phase, code_.select(wraps, imm(1), imm(0))), condition);
  if (slots > 1) code_.assign(cursor.slot, code_.select(wraps, imm(0), code_.add(cursor.slot, imm(1))), condition);
}

Operand Rings::slotAddress(int buffer, Operand slot) {
  const int ring = plan_.buffers[buffer].ring;
  const int offset = plan_.buffers[buffer].isProduced() ? map_.rings[ring].slots : map_.buffers.at(buffer).begin;
  if (plan_.rings[ring].slots == 1) slot = imm(0);
  return code_.add(role_.threads.address(offset), code_.mul(slot, imm(plan_.rings[ring].slotBytes)));
}

Operand Rings::barrierAddress(int ring, Operand slot, bool isFull) {
  const int first =
      map_.rings[ring].barriers + (isFull ? 0 : plan_.rings[ring].slots * SharedMemoryMap::kMbarrierBytes);
  return code_.add(role_.threads.address(first), code_.mul(slot, imm(SharedMemoryMap::kMbarrierBytes)));
}

/// The tensor cores read shared memory by another route than the threads write it.
void Rings::publishToTensorCores() {
  if (plan_.usesWgmma() || plan_.usesTcgen05()) emit(code_, "fence.proxy.async.shared::cta");
}

void Rings::waitUntilEmpty(int ring) {
  // A fresh barrier counts as having just finished the phase before its first, so the first round does not wait.
  waitForPhase(code_, barrierAddress(ring, heads_[ring].slot, false), code_.bitXor(heads_[ring].phase, imm(1)));
}

void Rings::awaitPartner() {
  for (int ring = 0; ring < plan_.rings.size(); ++ring) {
    if (!plan_.rings[ring].isMulticast) continue;
    const Operand left = code_.variable(imm(plan_.rings[ring].slots));
    code_.repeat([&] {
      waitUntilEmpty(ring);
      advance(heads_[ring], plan_.rings[ring].slots);
      code_.assign(left, code_.sub(left, imm(1)));
      return code_.less(imm(0), left);
    });
  }
}

bool Rings::copyByThreads(int buffer) {
  const Buffer& copied = plan_.buffers[buffer];
  if (!copied.isShifted) return copyToShared(role_, copied.load, buffers_.tile(buffer));
  fetchShiftedRows(role_, copied, buffers_.tile(buffer));
  return true;
}

void Rings::fill(int buffer) {
  const Buffer& filled = plan_.buffers[buffer];
  const Cursor& head = heads_[filled.ring];
  buffers_.addresses[buffer] = slotAddress(buffer, head.slot);
  const Operand full = barrierAddress(filled.ring, head.slot, true);
  if (filled.feed == Feed::Tma) {
    code_.when(role_.threads.shape.warps == 1 ? truth(true) : code_.equal(role_.threads.warp(), imm(0)), [&] {
      waitUntilEmpty(filled.ring);
      startTmaLoad(module_, role_, filled, buffers_.addresses[buffer], full);
    });
  } else {
    waitUntilEmpty(filled.ring);
    if (copyByThreads(buffer)) {
      emit(code_, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}]", full);
    } else {
      publishToTensorCores();
      emit(code_, "mbarrier.arrive.shared::cta.b64 _, [{}]", full);
    }
  }
  advance(head, plan_.rings[filled.ring].slots);
}

void Rings::acquire(int buffer) {
  const Buffer& acquired = plan_.buffers[buffer];
  if (acquired.feed == Feed::Registers) {
    buffers_.stage(buffer);
    return publishToTensorCores();
  }
  if (acquired.isProduced()) {
    const Cursor& head = heads_[acquired.ring];
    buffers_.addresses[buffer] = slotAddress(buffer, head.slot);
    waitForPhase(code_, barrierAddress(acquired.ring, head.slot, true), head.phase);
    advance(head, plan_.rings[acquired.ring].slots);
  }
  if (acquired.isShifted) settleShiftedRows(role_, acquired, buffers_.tile(buffer));
  const bool isOperand = std::ranges::any_of(plan_.dots, [&](const auto& each) { return each.second.reads(buffer); });
  if (isOperand && (acquired.feed == Feed::ProducerCopy || acquired.isShifted)) publishToTensorCores();
  if (acquired.isShifted) role_.threads.barrier();
  if (acquired.isRead)
    role_.bind(acquired.value, readShared(role_.threads, buffers_.tile(buffer), role_.layouts.of(acquired.value)));
}

void Rings::release(int buffer, Operand condition) {
  const Buffer& released = plan_.buffers[buffer];
  if (!released.isProduced()) return;
  const Cursor& tail = tails_[released.ring];
  // Without a fence, the signal can overtake the threads' own reads, and TMA then overwrites what they
  // want.
  const bool isReadByThreads = released.isRead || std::ranges::any_of(plan_.dots, [&](const auto& each) {
                                 return !each.second.isAsynchronous() && each.second.reads(buffer);
                               });
  if (released.feed == Feed::Tma && isReadByThreads) emit(code_, "fence.proxy.async.shared::cta");
  const Ring& ring = plan_.rings[released.ring];
  if (speakersInWarp(ring) < kWarpSize) role_.threads.warpBarrier();
  // In a cluster, one lane speaks for its warp to each block.
  const bool isMulticast = ring.isMulticast;
  const Operand lane = code_.bitAnd(role_.threads.id(), imm(kWarpSize - 1));
  const Operand speaks = code_.less(lane, isMulticast ? role_.threads.clusterSize() : imm(speakersInWarp(ring)));
  Operand barrier = barrierAddress(released.ring, tail.slot, false);
  if (isMulticast)
    barrier = code_.compute(Kind::B32, inst::Intrinsic{"mapa.shared::cluster.u32"},
                            {barrier, code_.select(speaks, lane, imm(0))});
  emitIf(code_, code_.bitAnd(condition, speaks), "mbarrier.arrive.shared::{}.b64 _, [{}]",
         isMulticast ? "cluster" : "cta", barrier);
  advance(tail, ring.slots, condition);
}

void Rings::copyAhead(OpId loop, Pipeline& pipeline, Operand iteration, int distance) {
  const Operands inUse = buffers_.addresses;
  role_.atIteration(loop, iteration, distance, [&] {
    pipeline.indices.take();
    for (const int buffer : pipeline.buffers) {
      buffers_.addresses[buffer] = slotAddress(buffer, pipeline.writing.slot);
      copyByThreads(buffer);
    }
    pipeline.indices.advance();
  });
  buffers_.addresses = inUse;
  // An empty group too, so that groups and iterations stay in step.
  emit(code_, "cp.async.commit_group");
  advance(pipeline.writing, pipeline.slots);
  pipeline.indices.issue(iteration, distance + 1);
}

void Rings::startCopies(const LoadGroup& group) {
  const OpId loop = group.loop;
  Pipeline& pipeline =
      pipelines_.try_emplace(loop, Pipeline{.reading = newCursor(0), .writing = newCursor(0), .indices = {role_, loop}})
          .first->second;
  for (const OpId load : group.loads) {
    const int buffer = plan_.bufferOf(load);
    pipeline.buffers.push_back(buffer);
    pipeline.slots = plan_.rings[plan_.buffers[buffer].ring].slots;
    pipeline.indices.addIndicesOf(plan_.buffers[buffer]);
  }
  const Operand iteration = code_.variable(role_.firstIteration(loop));
  pipeline.indices.issue(role_.firstIteration(loop), 0);
  code_.repeat([&] {
    copyAhead(loop, pipeline, iteration, 0);
    code_.assign(iteration, code_.add(iteration, immediate(iteration.kind, 1)));
    return code_.less(iteration, immediate(iteration.kind, pipeline.slots - 1));
  });
}

void Rings::copyNext(OpId loop) {
  Pipeline& pipeline = pipelines_.at(loop);
  copyAhead(loop, pipeline, role_.scalar(role_.kernel.iterationOf(loop)), pipeline.slots - 1);
}

DeferredCopies Rings::deferCopies(OpId loop) {
  const Pipeline& pipeline = pipelines_.at(loop);
  const Operand iteration = role_.scalar(role_.kernel.iterationOf(loop));
  DeferredCopies deferred{.areUrgent = pipeline.slots == 2};
  bool arePlain = true;
  role_.speculateIteration(loop, iteration, pipeline.slots - 1, [&](Operand exists) {
    for (const int buffer : pipeline.buffers) {
      const OpId load = plan_.buffers[buffer].load;
      SharedTile slot = buffers_.tile(buffer);
      slot.base = slotAddress(buffer, pipeline.writing.slot);
      std::vector<Instruction> copies;
      if (!hasIndexLoads(role_.kernel, load) && !pipeline.indices.hasRecurrences())
        copies = asyncCopies(role_, load, slot, exists);
      arePlain &= !copies.empty();
      std::ranges::copy(copies, std::back_inserter(deferred.instructions));
    }
  });
  if (!arePlain) {
    copyNext(loop);
    return {};
  }
  advance(pipeline.writing, pipeline.slots);
  return deferred;
}

void Rings::awaitCopies(OpId loop) {
  const Pipeline& pipeline = pipelines_.at(loop);
  emit(code_, "cp.async.wait_group {}", pipeline.slots - 2);
  publishToTensorCores();
  // Past this barrier this iteration's slots are full, and no thread reads the last one's any more.
  role_.threads.barrier();
  for (const int buffer : pipeline.buffers) {
    buffers_.addresses[buffer] = slotAddress(buffer, pipeline.reading.slot);
  }
  advance(pipeline.reading, pipeline.slots);
}

}  // namespace despina::gpu::nvidia
