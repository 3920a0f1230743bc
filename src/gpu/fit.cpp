#include "gpu/fit.h"

#include <algorithm>
#include <bit>

#include "gpu/decisions.h"
#include "gpu/lower/buffers.h"
#include "gpu/lower/lower.h"
#include "support/format.h"

namespace despina::gpu {
namespace {

constexpr int kMostBlocks = 3;
/// The hardware keeps this much shared memory for each block.
constexpr int kReservedBytes = 1024;
/// For one multiprocessor: enough to cover the latency of L2 while the tensor cores run at full speed.
constexpr int kBytesInFlight = 144 * 1024;
constexpr int kLeastStoreBytesPerWarp = 2048;
constexpr int kMostStoreBytes = 64 * 1024;

/// A plan for one number of stages.
struct Candidate {
  Plan plan;
  Layouts layouts;
  int neededRegisters;

  Candidate(const Kernel& kernel, const Wishes& wishes)
      : plan(makePlan(kernel, wishes)),
        layouts(assignLayouts(kernel, plan)),
        neededRegisters(plan.hasProducer() ? estimateRegisters(kernel, plan, layouts) : 0) {}
};

class Fitter {
 public:
  Fitter(const Kernel& kernel, const Wishes& wishes, const Options& options, const Observer& observe)
      : kernel_(kernel), wishes_(wishes), options_(options), observe_(observe) {}

  Program run() {
    const Plan& wished = candidate(wishes_.stages).plan;
    for (int blocks = kMostBlocks; blocks > 1 && wished.hasProducer(); --blocks) {
      if (std::optional<Program> program = attemptDeeply(wishes_.stages, blocks)) return *std::move(program);
    }
    // A lone warpgroup leaves the tensor cores idle whenever it does anything else, so a second is worth a stage.
    const int leastStages = kernel_.dots.size() > 1 ? 2 : 3;
    if (wished.hasProducer() && wished.warps == kWarpsPerGroup && wishes_.stages > leastStages) {
      if (std::optional<Program> program = attempt(wishes_.stages - 1, 2)) return *std::move(program);
    }
    for (int stages = wishes_.stages;; --stages) {
      if (std::optional<Program> program = attemptDeeply(stages, 1)) return *std::move(program);
      if (candidate(stages).plan.rings.empty()) break;
    }
    throw Error(describeShortage());
  }

 private:
  const Candidate& candidate(int stages) {
    Wishes wishes = wishes_;
    wishes.stages = stages;
    return candidates_.try_emplace(stages, kernel_, wishes).first->second;
  }

  /// Points at the largest tile that is kept there or, failing that, of all.
  Diagnostic describeShortage() const {
    const ir::Function& fn = kernel_.fn;
    const auto bytesOf = [&](ir::ValueId tile) { return fn.type(tile).elementCount() * byteSize(fn.dtype(tile)); };
    ir::Values tiles;
    for (const Buffer& buffer : candidates_.begin()->second.plan.buffers) tiles.push_back(buffer.value);
    const bool hasBuffers = !tiles.empty();
    fn.walk(ir::Function::body(), [&](ir::OpId id) {
      if (!hasBuffers && !fn.op(id).results.empty()) tiles.push_back(fn.op(id).result());
    });
    const ir::ValueId largest = std::ranges::max(tiles, {}, bytesOf);
    Diagnostic diagnostic = fn.diagnose(
        fn.definer(largest) ? fn.definer(largest)->location : ir::kNowhere, "out-of-resources",
        format("`{}` needs {} bytes of shared memory even with no pipelining, but the GPU has {} for one program",
               fn.name, neededBytes_, options_.sharedMemoryLimit));
    diagnostic.notes.push_back(
        {format("use smaller tiles: this one, {}, takes {} bytes", toString(fn.type(largest)), bytesOf(largest))});
    return diagnostic;
  }

  /// Small tiles need more stages than their authors ask for, to have enough bytes on their way.
  std::optional<Program> attemptDeeply(int stages, int blocks) {
    const Plan& plan = candidate(stages).plan;
    int stageBytes = 0;
    for (const Ring& ring : plan.rings) stageBytes += ring.slots > 1 ? ring.slotBytes : 0;
    if (plan.hasProducer() && stages == wishes_.stages && stageBytes > 0) {
      const int enough = std::min((kBytesInFlight - 1) / (stageBytes * blocks) + 1, kMostStages);
      if (std::optional<Program> program = enough > stages ? attempt(enough, blocks) : std::nullopt) return program;
    }
    return attempt(stages, blocks);
  }

  /// Depth in the rings is worth more than room for results, so those get what is left.
  std::optional<Program> attempt(int stages, int blocks) {
    const auto& [plan, layouts, neededRegisters] = candidate(stages);
    const int limit = (options_.sharedMemoryLimit + kReservedBytes) / blocks - kReservedBytes;
    const int room = limit - RingMap(plan).bytes;
    Allowance allowance{Registers::share(plan, blocks, neededRegisters)};
    if (room < 0 || (blocks > 1 && allowance.registers.consumer < neededRegisters)) return std::nullopt;
    if (!plan.hasProducer() && options_.maxRegisters != 0) {
      allowance.registers.atLaunch = std::min(allowance.registers.atLaunch, options_.maxRegisters);
    }

    const Schedule schedule = makeSchedule(kernel_, plan, layouts);
    const int leastStoreBytes = plan.warps * kLeastStoreBytesPerWarp;
    allowance.storeBytes =
        std::clamp(static_cast<int>(std::bit_floor<unsigned>(room)), leastStoreBytes, kMostStoreBytes);
    for (;; allowance.storeBytes /= 2) {
      Program program = lower(kernel_, plan, layouts, schedule, allowance, options_);
      program.isPaired = plan.isPaired();
      neededBytes_ = program.sharedBytes;
      if (neededBytes_ <= limit) {
        if (observe_) observe_("schedule", describe(kernel_, plan, schedule));
        if (options_.inspect) options_.inspect({kernel_, plan, layouts, program});
        return program;
      }
      if (!plan.hasProducer() || neededBytes_ - limit > allowance.storeBytes - leastStoreBytes) return std::nullopt;
    }
  }

  const Kernel& kernel_;
  const Wishes& wishes_;
  const Options& options_;
  const Observer& observe_;
  std::map<int, Candidate> candidates_;
  /// By the last attempt that got as far as lowering.
  int neededBytes_ = 0;
};

}  // namespace

Program fitAndLower(const Kernel& kernel, const Wishes& wishes, const Options& options, const Observer& observe) {
  return Fitter(kernel, wishes, options, observe).run();
}

}  // namespace despina::gpu
