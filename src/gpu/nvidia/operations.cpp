#include "gpu/nvidia/operations.h"

#include "gpu/lower/blocks.h"
#include "gpu/nvidia/debugging.h"
#include "gpu/nvidia/mma.h"
#include "gpu/nvidia/rings.h"
#include "gpu/nvidia/tcgen05.h"
#include "gpu/nvidia/tma.h"
#include "gpu/nvidia/wgmma.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

/// Each of two warpgroups waits for its turn on a barrier of its own.
class PingPong {
 public:
  /// The first turn goes to the first, and what is left over is taken at the end.
  explicit PingPong(Threads& threads) : threads_(threads), code_(threads.code) {
    code_.when(code_.equal(group(), imm(1)), [&] { passTurn(); });
  }
  void finish() {
    code_.when(code_.equal(group(), imm(0)), [&] { takeTurn(); });
  }

  void takeTurn() { emit(code_, "bar.sync {}, {}", code_.add(group(), imm(kFirstBarrier)), threads_.shape.count()); }
  void passTurn() {
    emit(code_, "bar.arrive {}, {}", code_.sub(imm(kFirstBarrier + 1), group()), threads_.shape.count());
  }

 private:
  static constexpr int kFirstBarrier = 3;

  Operand group() { return threads_.spreadUniformly({0, 0, 1}); }

  Threads& threads_;
  Code& code_;
};

class RoleLowering {
 public:
  RoleLowering(PtxModule& module, Role& role)
      : module_(module),
        role_(role),
        tile_(role.tileKernel),
        code_(role.code),
        buffers_(role),
        rings_(module, role, buffers_),
        pingPong_(isConsumer() && tile_.usesPingPong ? std::optional<PingPong>(role.threads) : std::nullopt),
        tensorMemory_(role, buffers_) {}

  void run() {
    lowerBlocks(role_, buffers_, [&](std::span<const OpId> ops) -> size_t {
      if (ops.size() < 2 || role_.fn.op(ops[0]).kind != OpKind::CopyNext || !hidesCopies(ops[1]))
        return lower(ops[0]) ? 1 : 0;
      interleave(tile_.groupOf(role_.fn.op(ops[0])).loop, ops[1]);
      return 2;
    });
    tensorMemory_.finish();
    if (pingPong_) pingPong_->finish();
    if (isConsumer()) return finishTmaStores(role_);
    if (tile_.plan.producerCopiesItself() || module_.target.mapStyle == MapStyle::Conventional)
      emit(code_, "cp.async.wait_all");
    rings_.awaitPartner();
  }

 private:
  bool isConsumer() const { return &role_.program == &tile_.consumer; }

  /// A short loop would spend more on the addresses of iterations that it does not have.
  bool hidesCopies(OpId id) const {
    return role_.fn.op(id).kind == OpKind::Dot && canHideCopies(role_, id) &&
           role_.kernel.mostIterations(role_.kernel.loopOf(id)) > kShortLoopIterations;
  }

  void interleave(OpId loop, OpId dot) {
    const DeferredCopies copies = rings_.deferCopies(loop);
    module_.locate(role_.fn.op(dot).location);
    role_.bind(role_.fn.op(dot).result(), lowerMma(role_, buffers_, dot, copies));
  }

  /// Says whether the operation was one of ours.
  bool lower(OpId id) {
    const Op& op = role_.fn.op(id);
    if (tile_.tmaStores.stores.contains(id)) {
      storeByTma(module_, role_, id);
      return true;
    }
    switch (op.kind) {
      case OpKind::Dot: return lowerDot(id);
      case OpKind::AwaitDots: awaitDots(TileKernel::pendingDots(op)); break;
      case OpKind::TmemLoad: tensorMemory_.load(op.source(), TileKernel::tmemNumber(op)); break;
      case OpKind::TmemStore: tensorMemory_.store(op.source(), TileKernel::tmemNumber(op)); break;
      case OpKind::Fill: rings_.fill(TileKernel::bufferNumber(op)); break;
      case OpKind::Acquire: rings_.acquire(TileKernel::bufferNumber(op)); break;
      case OpKind::Release: release(op); break;
      case OpKind::StartCopies: rings_.startCopies(tile_.groupOf(op)); break;
      case OpKind::AwaitCopies: rings_.awaitCopies(tile_.groupOf(op).loop); break;
      case OpKind::CopyNext: rings_.copyNext(tile_.groupOf(op).loop); break;
      case OpKind::EndCopies: emit(code_, "cp.async.wait_group 0"); break;
      case OpKind::TakeTurn: pingPong_.value().takeTurn(); break;
      case OpKind::PassTurn: pingPong_.value().passTurn(); break;
      case OpKind::Print: lowerPrint(module_, role_, op); break;
      case OpKind::Assert: lowerAssert(module_, role_, op); break;
      default: return false;
    }
    return true;
  }

  bool lowerDot(OpId id) {
    const ValueId result = role_.fn.op(id).result();
    switch (role_.plan.dots.at(id).unit) {
      case Unit::Tcgen05: tensorMemory_.issueDot(id); break;
      case Unit::Wgmma: role_.bind(result, issueWgmma(role_, buffers_, id)); break;
      case Unit::Mma: role_.bind(result, lowerMma(role_, buffers_, id)); break;
      case Unit::Fma: return false;
    }
    return true;
  }

  void awaitDots(int pending) {
    role_.plan.usesTcgen05() ? tensorMemory_.awaitDots(pending)
                             : emit(code_, "wgmma.wait_group.sync.aligned {}", pending);
  }

  void release(const Op& op) {
    const Operand count = op.operands.empty() ? imm(1) : role_.scalar(op.tripCount());
    rings_.release(TileKernel::bufferNumber(op), code_.less(immediate(count.kind, 0), count));
  }

  PtxModule& module_;
  Role& role_;
  const TileKernel& tile_;
  Code& code_;
  Buffers buffers_;
  Rings rings_;
  std::optional<PingPong> pingPong_;
  TensorMemory tensorMemory_;
};

}  // namespace

void lowerRole(PtxModule& module, Role& role) { RoleLowering(module, role).run(); }

}  // namespace despina::gpu::nvidia
