#include "gpu/fit.h"

#include <algorithm>
#include <bit>

#include "gpu/decisions.h"
#include "gpu/lower/buffers.h"
#include "gpu/lower/lower.h"
#include "gpu/plan/layout_search.h"
#include "support/format.h"

namespace despina::gpu {
namespace {

constexpr int kMostBlocks = 3;
/// For one multiprocessor: enough to cover the latency of L2 while the tensor cores run at full speed.
constexpr int kBytesInFlight = 144 * 1024;
constexpr int kLeastStoreBytesPerWarp = 2048;
constexpr int kMostStoreBytes = 64 * 1024;

constexpr int kMostPrefetchRegisters = 32;

/// A plan for one number of stages.
struct Candidate {
  Plan plan;
  Layouts layouts;
  int neededRegisters;

  Candidate(const AnalyzedKernel& kernel, const Strategy& strategy)
      : plan(makePlan(kernel, strategy)),
        layouts(chooseLayouts(kernel, plan)),
        neededRegisters(estimateRegisters(kernel, plan, layouts)) {}
};

/// A candidate that has been lowered, and fits in shared memory.
struct Version {
  const Candidate* candidate;
  Schedule schedule;
  Allowance allowance;
  Program program;
};

class Fitter {
 public:
  Fitter(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy, const Options& options)
      : kernel_(kernel), target_(target), strategy_(strategy), options_(options) {}

  Version run() {
    if (std::optional<Version> version = shareMultiprocessor()) return *std::move(version);
    for (int stages = strategy_.stages;; --stages) {
      if (std::optional<Version> version = attemptDeeply(stages, 1)) return climbOccupancyStep(*std::move(version));
      if (candidate(stages).plan.rings.empty()) break;
    }
    throw Error(describeShortage());
  }

  bool fitsTwice() {
    const std::optional<Version> version = attempt(strategy_.stages, 1);
    return version && version->program.sharedBytes <= target_.sharedBytesPerBlock(2);
  }

 private:
  const Candidate& candidate(int stages) {
    Strategy strategy = strategy_;
    strategy.stages = stages;
    return candidates_.try_emplace(stages, kernel_, strategy).first->second;
  }

  const std::optional<Assembly>& assemble(Version& version) const {
    constexpr size_t kLongestTrial = 1 << 20;  // bytes of PTX, which take the assembler some seconds
    Program& program = version.program;
    if (options_.assemble && program.ptx.size() <= kLongestTrial) program.assembly = options_.assemble(program);
    return program.assembly;
  }

  /// A warp-specialised block must say in advance how many registers it takes. It leaves room for other blocks if it
  /// can, so that one's dots run while another computes on its results.
  std::optional<Version> shareMultiprocessor() {
    if (!candidate(strategy_.stages).plan.hasProducer()) return std::nullopt;
    const auto isRoomy = [&](std::optional<Version>& version) {
      // The producer's own spills are counted too, and cost the consumers nothing.
      constexpr int kMostSpilledByAll = 256;
      const Assembly assembly = version ? assemble(*version).value_or(Assembly()) : Assembly();
      return version && !assembly.serializesWgmma && assembly.spilledBytes <= kMostSpilledByAll;
    };
    for (int blocks = kMostBlocks; blocks > 1; --blocks) {
      if (std::optional<Version> version = attemptDeeply(strategy_.stages, blocks); isRoomy(version)) return version;
    }
    // A lone warpgroup leaves the tensor cores idle whenever it does anything else, so a second is worth a stage.
    const int leastStages = kernel_.dots.size() > 1 ? 2 : 3;
    if (strategy_.warps > kWarpsPerGroup || strategy_.stages <= leastStages) return std::nullopt;
    std::optional<Version> version = attempt(strategy_.stages - 1, 2);
    return isRoomy(version) ? version : std::nullopt;
  }

  /// Occupancy is a staircase in the number of registers. A kernel that is just over a step is assembled again under
  /// it.
  Version climbOccupancyStep(Version version) const {
    constexpr int kEnoughWarps = 36;
    constexpr double kLeastShareKept = 0.75;
    constexpr double kLeastGain = 1.2;
    if (version.candidate->plan.hasProducer()) return version;
    const std::optional<Assembly>& assembly = assemble(version);
    if (!assembly || assembly->spilledBytes > 0) return version;
    const auto blocksWith = [&](int registers) {
      return target_.residentBlocks(strategy_.warps, registers, version.program.sharedBytes);
    };
    const int blocks = blocksWith(assembly->registers);
    const int fewer = target_.registersPerThread(strategy_.warps, blocks + 1);
    const bool isWorthTrying = blocks * strategy_.warps < kEnoughWarps &&
                               fewer >= kLeastShareKept * assembly->registers &&
                               blocksWith(fewer) >= kLeastGain * blocks;
    if (!isWorthTrying) return version;
    Version tighter = version;
    tighter.allowance.registers.atLaunch = fewer;
    tighter.allowance.limitsRegisters = true;
    lowerAgain(tighter);
    const std::optional<Assembly>& retried = assemble(tighter);
    // Spills go through to the L2 cache, so even a few words are worth only one of the first steps.
    const int mostSpilledBytes = blocks <= 2 ? 32 : 0;
    return retried && !retried->serializesWgmma && retried->spilledBytes <= mostSpilledBytes ? tighter : version;
  }

  void lowerAgain(Version& version) const {
    const Candidate& candidate = *version.candidate;
    version.program = lower(kernel_, candidate.plan, candidate.layouts, version.schedule, version.allowance, target_);
    version.program.usesMulticast = candidate.plan.usesMulticast();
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
               fn.name, neededBytes_, target_.sharedBytes));
    diagnostic.notes.push_back(
        {format("use smaller tiles: this one, {}, takes {} bytes", toString(fn.type(largest)), bytesOf(largest))});
    return diagnostic;
  }

  /// Small tiles need more stages than their authors ask for, to have enough bytes on their way.
  std::optional<Version> attemptDeeply(int stages, int blocks) {
    const Plan& plan = candidate(stages).plan;
    int stageBytes = 0;
    for (const Ring& ring : plan.rings) stageBytes += ring.slots > 1 ? ring.slotBytes : 0;
    if (plan.hasProducer() && stages == strategy_.stages && stageBytes > 0) {
      const int enough = std::min((kBytesInFlight - 1) / (stageBytes * blocks) + 1, kMostStages);
      if (std::optional<Version> version = enough > stages ? attempt(enough, blocks) : std::nullopt) return version;
    }
    return attempt(stages, blocks);
  }

  /// Depth in the rings is worth more than room for results, so those get what is left.
  std::optional<Version> attempt(int stages, int blocks) {
    Version version{&candidate(stages)};
    const auto& [plan, layouts, neededRegisters] = *version.candidate;
    const int limit = target_.sharedBytesPerBlock(blocks);
    const int room = limit - RingMap(plan).bytes;
    const int mostRegisters = options_.maxRegisters > 0
                                  ? std::min(options_.maxRegisters, target_.mostRegistersPerThread)
                                  : target_.mostRegistersPerThread;
    Allowance& allowance = version.allowance;
    allowance.registers = Registers::share(target_, plan, blocks, neededRegisters, mostRegisters);
    allowance.limitsRegisters = options_.maxRegisters > 0;
    const int spareRegisters = std::max(allowance.registers.atLaunch, allowance.registers.consumer) - neededRegisters;
    if (room < 0 || (blocks > 1 && spareRegisters < 0)) return std::nullopt;

    // The estimate allows for a few scalars.
    const int forPrefetching = std::min(std::max(spareRegisters, 4), kMostPrefetchRegisters);
    version.schedule = makeSchedule(kernel_, plan, layouts, choosePrefetches(kernel_, plan, layouts, forPrefetching));
    const int leastStoreBytes = plan.strategy.warps * kLeastStoreBytesPerWarp;
    allowance.storeBytes =
        std::clamp(static_cast<int>(std::bit_floor<unsigned>(room)), leastStoreBytes, kMostStoreBytes);
    for (;; allowance.storeBytes /= 2) {
      lowerAgain(version);
      neededBytes_ = version.program.sharedBytes;
      if (neededBytes_ <= limit) return version;
      if (!plan.hasProducer() || neededBytes_ - limit > allowance.storeBytes - leastStoreBytes) return std::nullopt;
    }
  }

  const AnalyzedKernel& kernel_;
  const TargetInfo& target_;
  const Strategy& strategy_;
  const Options& options_;
  std::map<int, Candidate> candidates_;
  /// By the last attempt that got as far as lowering.
  int neededBytes_ = 0;
};

}  // namespace

Program fitAndLower(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                    const Options& options, const Observer& observe) {
  Fitter fitter(kernel, target, strategy, options);
  Version version = fitter.run();
  const Candidate& chosen = *version.candidate;
  if (observe) observe("schedule", describe(kernel, chosen.plan, version.schedule));
  if (options.inspect) options.inspect({kernel, chosen.plan, chosen.layouts, version.program});
  return std::move(version.program);
}

bool leavesRoomForOtherBlocks(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                              const Options& options) {
  return Fitter(kernel, target, strategy, options).fitsTwice();
}

}  // namespace despina::gpu
