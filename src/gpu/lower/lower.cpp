#include "gpu/lower/lower.h"

#include <algorithm>

#include "gpu/lower/steps.h"
#include "gpu/ptx/pack.h"

namespace despina::gpu {
namespace {

constexpr int kRegistersPerMultiprocessor = 65536;
constexpr int kMostRegisters = 255;
constexpr int kGroupThreads = kWarpsPerGroup * kWarpSize;

bool producerCopiesItself(const Plan& plan) {
  return std::any_of(plan.rings.begin(), plan.rings.end(),
                     [](const Ring& ring) { return ring.feed == Feed::Producer; });
}

/// A block starts with equal registers for all threads. The producer then gives most of its own to the others.
struct RegisterShares {
  int atLaunch = 0;
  int producer = 0;
  int consumer = 0;

  RegisterShares(const Plan& plan, int sharedBytes, const Options& options) {
    int needed = 64;
    for (const auto& [id, dot] : plan.dots)
      needed += dot.accumulator.registerCount() * (dot.left.buffer < 0 ? 3 : 2) / 2;
    const bool copiesItself = producerCopiesItself(plan);
    for (int blocks = std::clamp(options.sharedMemoryLimit / (sharedBytes + 1024), 1, 3); blocks > 0; --blocks) {
      divide(plan, blocks, copiesItself ? 88 : 40);
      if (consumer >= needed) return;
    }
    if (plan.dots.size() > 2) divide(plan, 1, copiesItself ? 56 : 24);
  }

  void divide(const Plan& plan, int blocks, int producerShare) {
    const int consumers = plan.warps * kWarpSize;
    atLaunch = std::min(kRegistersPerMultiprocessor / blocks / (consumers + kGroupThreads) / 8 * 8, kMostRegisters);
    producer = std::min(producerShare, atLaunch);
    consumer =
        std::min((atLaunch * (consumers + kGroupThreads) - producer * kGroupThreads) / consumers, kMostRegisters) / 8 *
        8;
  }

  bool needsHandover() const { return consumer > atLaunch; }
};

class KernelLowering {
 public:
  KernelLowering(const Kernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
                 const Options& options)
      : kernel_(kernel),
        plan_(plan),
        layouts_(layouts),
        schedule_(schedule),
        options_(options),
        module_(kernel.fn, options.architecture),
        code_(module_.code),
        rings_(plan),
        thread_(code_.fresh(Kind::B32)) {
    code_.define({thread_}, format("mov.u32 {}, %tid.x", thread_));
  }

  Program run() {
    const int consumers = plan_.warps * kWarpSize;
    if (!plan_.hasProducer()) {
      const int sharedBytes = writeConsumer(0);
      return module_.finish(consumers, sharedBytes, options_.registerLimit);
    }
    code_.when(code_.equal(thread_, imm(0)), [&] { rings_.initialize(plan_, module_); }, false);
    code_.emit("bar.sync 0");

    // The shares depend on the shared memory, which is known only once the consumer is written.
    const std::string producer = code_.label();
    int sharedBytes = 0;
    code_.jump(producer, code_.less(imm(consumers - 1), shuffle(code_, thread_, "idx", imm(0))));
    const Code::Placeholder handover = code_.reserve();
    code_.nest([&] { sharedBytes = writeConsumer(1); });
    code_.emit("ret");
    const RegisterShares shares(plan_, sharedBytes, options_);
    code_.place(producer);
    if (shares.needsHandover()) {
      code_.settle(handover, format("setmaxnreg.inc.sync.aligned.u32 {}", shares.consumer));
      code_.emit("setmaxnreg.dec.sync.aligned.u32 {}", shares.producer);
    }
    writeProducer(code_.sub(thread_, imm(consumers)));
    return module_.finish(consumers + kGroupThreads, sharedBytes, shares.atLaunch);
  }

 private:
  /// Gives the shared memory that the kernel needs.
  int writeConsumer(int barrier) {
    Threads threads(module_, thread_, plan_.warps, barrier, rings_.bytes);
    Role role(kernel_, plan_, layouts_, threads);
    Buffers buffers(role, rings_);
    BulkStores bulkStores(role, plan_.wishes.storeBytes);
    if (schedule_.takesTurns) threads.startTurns();
    lowerSteps(role, buffers, &bulkStores, schedule_.consumer);
    if (schedule_.takesTurns) threads.endTurns();
    bulkStores.finish();
    return threads.sharedBytes();
  }

  void writeProducer(Operand id) {
    // One warp is enough to drive the copy engine.
    const int warps = producerCopiesItself(plan_) ? kWarpsPerGroup : 1;
    code_.when(warps == 1 ? code_.less(shuffle(code_, id, "idx", imm(0)), imm(kWarpSize)) : truth(true), [&] {
      Threads threads(module_, id, warps, 2, 0);
      Role role(kernel_, plan_, layouts_, threads);
      Buffers buffers(role, rings_);
      lowerSteps(role, buffers, nullptr, schedule_.producer);
      if (warps > 1) code_.emit("cp.async.wait_all");
    });
  }

  const Kernel& kernel_;
  const Plan& plan_;
  const Layouts& layouts_;
  const Schedule& schedule_;
  const Options& options_;
  Module module_;
  Code& code_;
  RingMap rings_;
  Operand thread_;
};

}  // namespace

Program lower(const Kernel& kernel, const Plan& plan, const Layouts& layouts, const Schedule& schedule,
              const Options& options) {
  return KernelLowering(kernel, plan, layouts, schedule, options).run();
}

}  // namespace despina::gpu
