#include "gpu/lower/lower.h"

#include "gpu/lower/blocks.h"
#include "gpu/lower/tma.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {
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
        thread_(module_.special("tid.x")) {}

  Program run() {
    const int consumers = tile_.consumer.warps * kWarpSize;
    if (!tile_.producer) {
      writeConsumer(kBlockBarrier);
      return module_.finish(consumers, tile_.shared.bytes, registers_.areLimited ? registers_.atLaunch : 0);
    }
    code_.when(code_.equal(thread_, imm(0)), [&] { initializeRings(tile_, module_); }, false);
    if (tile_.plan.usesMulticast()) {
      code_.emit("barrier.cluster.arrive.aligned");
      code_.emit("barrier.cluster.wait.aligned");
    } else {
      code_.emit("bar.sync {}", kBlockBarrier);
    }

    const std::string producer = code_.label();
    code_.jump(producer, code_.less(imm(consumers - 1), shuffle(code_, thread_, "idx", imm(0))));
    if (registers_.areHandedOver()) code_.emit("setmaxnreg.inc.sync.aligned.u32 {}", registers_.consumer);
    code_.nest([&] { writeConsumer(kConsumerBarrier); });
    code_.emit("ret");
    code_.place(producer);
    if (registers_.areHandedOver()) code_.emit("setmaxnreg.dec.sync.aligned.u32 {}", registers_.producer);
    writeProducer(*tile_.producer, code_.sub(thread_, imm(consumers)));
    Program program = module_.finish(consumers + kWarpsPerGroup * kWarpSize, tile_.shared.bytes, registers_.atLaunch);
    program.usesMulticast = tile_.plan.usesMulticast();
    return program;
  }

 private:
  void writeConsumer(int barrier) {
    Threads threads(module_, thread_, tile_.consumer.warps, barrier);
    Role role(tile_, tile_.consumer, registers_, threads);
    Buffers buffers(role);
    if (tile_.usesPingPong) threads.startPingPong();
    lowerBlocks(role, buffers);
    if (tile_.usesPingPong) threads.endPingPong();
    finishTmaStores(role);
  }

  /// Registers are handed over by whole warpgroups, so a producer of one warp has three idle ones beside it.
  void writeProducer(const RoleProgram& producer, Operand id) {
    const bool isOneWarp = producer.warps == 1;
    code_.when(isOneWarp ? code_.less(shuffle(code_, id, "idx", imm(0)), imm(kWarpSize)) : truth(true), [&] {
      Threads threads(module_, id, producer.warps, kProducerBarrier);
      Role role(tile_, producer, registers_, threads);
      Buffers buffers(role);
      lowerBlocks(role, buffers);
      if (tile_.plan.producerCopiesItself() || module_.target.mapStyle == MapStyle::Conventional)
        code_.emit("cp.async.wait_all");
      buffers.awaitPartner();
    });
  }

  const TileKernel& tile_;
  const Registers& registers_;
  Module module_;
  Code& code_;
  Operand thread_;
};

}  // namespace

Program lower(const TileKernel& tile, const Registers& registers, const TargetInfo& target) {
  return KernelLowering(tile, registers, target).run();
}

}  // namespace despina::gpu
