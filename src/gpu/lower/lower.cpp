#include "gpu/lower/lower.h"

#include "gpu/lower/steps.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {
namespace {

class KernelLowering {
 public:
  KernelLowering(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
                 const Allowance& allowance, const TargetInfo& target)
      : kernel_(kernel),
        plan_(plan),
        layouts_(layouts),
        schedule_(schedule),
        allowance_(allowance),
        module_(kernel.fn, target),
        code_(module_.code),
        rings_(plan),
        thread_(module_.special("tid.x")) {}

  Program run() {
    const int consumers = plan_.strategy.warps * kWarpSize;
    if (!plan_.hasProducer()) {
      const int sharedBytes = writeConsumer(0);
      return module_.finish(consumers, sharedBytes, allowance_.limitsRegisters ? allowance_.registers.atLaunch : 0);
    }
    code_.when(code_.equal(thread_, imm(0)), [&] { rings_.initialize(plan_, module_); }, false);
    if (plan_.usesMulticast()) {
      code_.emit("barrier.cluster.arrive.aligned");
      code_.emit("barrier.cluster.wait.aligned");
    } else {
      code_.emit("bar.sync 0");
    }

    const Registers& registers = allowance_.registers;
    const std::string producer = code_.label();
    int sharedBytes = 0;
    code_.jump(producer, code_.less(imm(consumers - 1), shuffle(code_, thread_, "idx", imm(0))));
    if (registers.areHandedOver()) code_.emit("setmaxnreg.inc.sync.aligned.u32 {}", registers.consumer);
    code_.nest([&] { sharedBytes = writeConsumer(1); });
    code_.emit("ret");
    code_.place(producer);
    if (registers.areHandedOver()) code_.emit("setmaxnreg.dec.sync.aligned.u32 {}", registers.producer);
    writeProducer(code_.sub(thread_, imm(consumers)));
    return module_.finish(consumers + kWarpsPerGroup * kWarpSize, sharedBytes, registers.atLaunch);
  }

 private:
  /// Gives the shared memory that the kernel needs.
  int writeConsumer(int barrier) {
    Threads threads(module_, thread_, plan_.strategy.warps, barrier, rings_.bytes);
    Role role(kernel_, plan_, layouts_, allowance_.registers, threads);
    Buffers buffers(role, rings_);
    TmaStores tmaStores(role, allowance_.storeBytes);
    if (schedule_.usesPingPong) threads.startPingPong();
    lowerSteps(role, buffers, &tmaStores, schedule_.consumer);
    if (schedule_.usesPingPong) threads.endPingPong();
    tmaStores.finish();
    return threads.sharedBytes();
  }

  void writeProducer(Operand id) {
    // One warp is enough to drive the copy engine.
    const int warps = plan_.producerCopiesItself() ? kWarpsPerGroup : 1;
    code_.when(warps == 1 ? code_.less(shuffle(code_, id, "idx", imm(0)), imm(kWarpSize)) : truth(true), [&] {
      Threads threads(module_, id, warps, 2, 0);
      Role role(kernel_, plan_, layouts_, allowance_.registers, threads);
      Buffers buffers(role, rings_);
      lowerSteps(role, buffers, nullptr, schedule_.producer);
      if (warps > 1) code_.emit("cp.async.wait_all");
      buffers.awaitPartner();
    });
  }

  const AnalyzedKernel& kernel_;
  const Plan& plan_;
  const Layouts& layouts_;
  const Schedule& schedule_;
  const Allowance& allowance_;
  Module module_;
  Code& code_;
  RingMap rings_;
  Operand thread_;
};

}  // namespace

Program lower(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
              const Allowance& allowance, const TargetInfo& target) {
  return KernelLowering(kernel, plan, layouts, schedule, allowance, target).run();
}

}  // namespace despina::gpu
