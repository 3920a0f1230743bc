#include "gpu/nvidia/lower.h"

#include "gpu/nvidia/operations.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/nvidia/rings.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {
namespace {

/// Named barriers. The first is for all threads of the block.
constexpr int kBlockBarrier = 0;
constexpr int kConsumerBarrier = 1;
constexpr int kProducerBarrier = 2;

class KernelLowering {
 public:
  KernelLowering(const TileKernel& tile, const Registers& registers, const TargetInfo& target)
      : tile_(tile),
        registers_(registers),
        module_(tile.kernel.fn, target),
        code_(module_.code),
        thread_(module_.read(inst::Read::Source::Thread)) {}

  Program run() {
    const int consumers = tile_.consumer.warps * kWarpSize;
    if (!tile_.producer) {
      writeConsumer(kBlockBarrier);
      return module_.finish(consumers, tile_.shared.bytes, registers_.areLimited ? registers_.atLaunch : 0);
    }
    code_.when(code_.equal(thread_, imm(0)), [&] { initializeRings(tile_, module_); }, false);
    if (tile_.plan.usesMulticast()) {
      emit(code_, "barrier.cluster.arrive.aligned");
      emit(code_, "barrier.cluster.wait.aligned");
    } else {
      emit(code_, "bar.sync {}", kBlockBarrier);
    }

    const int producer = code_.label();
    code_.jump(producer, code_.less(imm(consumers - 1), shuffle(code_, thread_, imm(0))));
    if (registers_.areHandedOver()) emit(code_, "setmaxnreg.inc.sync.aligned.u32 {}", registers_.consumer);
    code_.nest([&] { writeConsumer(kConsumerBarrier); });
    emit(code_, "ret");
    code_.place(producer);
    if (registers_.areHandedOver()) emit(code_, "setmaxnreg.dec.sync.aligned.u32 {}", registers_.producer);
    writeProducer(*tile_.producer, code_.sub(thread_, imm(consumers)));
    Program program = module_.finish(consumers + kWarpsPerGroup * kWarpSize, tile_.shared.bytes, registers_.atLaunch);
    program.usesMulticast = tile_.plan.usesMulticast();
    return program;
  }

 private:
  void writeConsumer(int barrier) {
    Threads threads(module_, thread_, tile_.consumer.warps, barrier);
    Role role(tile_, tile_.consumer, registers_, threads);
    lowerRole(module_, role);
  }

  /// Registers are handed over by whole warpgroups, so a producer of one warp has three idle ones beside it.
  void writeProducer(const RoleProgram& producer, Operand id) {
    const bool isOneWarp = producer.warps == 1;
    code_.when(isOneWarp ? code_.less(shuffle(code_, id, imm(0)), imm(kWarpSize)) : truth(true), [&] {
      Threads threads(module_, id, producer.warps, kProducerBarrier);
      Role role(tile_, producer, registers_, threads);
      lowerRole(module_, role);
    });
  }

  const TileKernel& tile_;
  const Registers& registers_;
  PtxModule module_;
  Code& code_;
  Operand thread_;
};

}  // namespace

Program lower(const TileKernel& tile, const Registers& registers, const TargetInfo& target) {
  return KernelLowering(tile, registers, target).run();
}

}  // namespace despina::gpu::nvidia
