#include "gpu/fit.h"

#include <algorithm>
#include <bit>

#include "gpu/amd/lower.h"
#include "gpu/analysis/tensor_cores.h"
#include "gpu/decisions.h"
#include "gpu/nvidia/lower.h"
#include "gpu/plan/layout_search.h"
#include "gpu/tile/passes.h"
#include "gpu/tile/verifier.h"
#include "support/format.h"

namespace despina::gpu {
namespace {

constexpr int kMostBlocks = 3;
/// For one multiprocessor: enough to cover the latency of L2 while the tensor cores run at full speed.
constexpr int kBytesInFlight = 144 * 1024;
constexpr int kLeastStoreBytesPerWarp = 2048;
constexpr int kMostStoreBytes = 64 * 1024;

enum class Prefetching : uint8_t { Anywhere, ToCacheOnly };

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

/// A candidate whose tile IR fits in shared memory.
struct Version {
  TileKernel tile;
  Prefetches prefetches;
  Registers registers;
};

/// One that has been lowered too.
struct Lowered {
  Version version;
  Program program;
};

/// Whether the assembler has taken the program, kept its dots asynchronous, and spilled no more than this.
bool assemblesWell(const Program& program, int mostSpilledBytes) {
  const std::optional<Assembly>& assembly = program.assembly;
  return assembly && !assembly->serializesWgmma && assembly->spilledBytes <= mostSpilledBytes;
}

class Fitter {
 public:
  Fitter(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy, const Options& options)
      : kernel_(kernel), target_(target), strategy_(strategy), options_(options) {}

  Lowered run() {
    if (std::optional<Lowered> lowered = shareMultiprocessor()) return *std::move(lowered);
    for (int stages = strategy_.stages;; --stages) {
      if (std::optional<Version> version = attemptDeeply(stages, 1)) {
        Program program = climbOccupancyStep(*version);
        return tradeStageForBlock(tradePrefetchesForSpills({*std::move(version), std::move(program)}));
      }
      if (candidate(stages).plan.rings.empty()) break;
    }
    throw Error(describeShortage());
  }

  bool fitsWith(int stages) { return attempt(stages, 1).has_value(); }

  bool fitsTwice() {
    const std::optional<Version> version = attempt(strategy_.stages, 1);
    return version && version->tile.shared.bytes <= target_.sharedBytesPerBlock(2);
  }

 private:
  const Candidate& candidate(int stages) {
    Strategy strategy = strategy_;
    strategy.stages = stages;
    const auto [found, isNew] = candidates_.try_emplace(stages, kernel_, strategy);
    if (isNew && overflowsTensorMemory(found->second)) {
      strategy.keepsSums = false;
      found->second = Candidate(kernel_, strategy);
    }
    return found->second;
  }

  bool overflowsTensorMemory(const Candidate& candidate) const {
    if (!candidate.plan.usesTcgen05()) return false;
    TileKernel tile(kernel_, candidate.plan, candidate.layouts, {});
    runTilePasses(tile, {}, target_);
    return tile.tensorMemory.columns > kTensorMemoryColumns;
  }

  Program lowerAndAssemble(const TileKernel& tile, const Registers& registers) const {
    constexpr size_t kLongestTrial = 1 << 20;  // bytes of text, which take the assembler some seconds
    verify(tile);
    Program program = (target_.vendor == Vendor::Amd ? amd::lower : nvidia::lower)(tile, registers, target_);
    if (options_.assemble && program.text.size() <= kLongestTrial) program.assembly = options_.assemble(program);
    return program;
  }

  /// A warp-specialised block must say in advance how many registers it takes. It leaves room for other blocks if it
  /// can, so that one's dots run while another computes on its results.
  std::optional<Lowered> shareMultiprocessor() {
    if (!candidate(strategy_.stages).plan.hasProducer()) return std::nullopt;
    for (int blocks = kMostBlocks; blocks > 1; --blocks) {
      if (std::optional<Lowered> lowered = lowerIfRoomy(attemptDeeply(strategy_.stages, blocks))) return lowered;
    }
    // A lone warpgroup leaves the tensor cores idle whenever it does anything else, so a second is worth a stage.
    const int leastStages = kernel_.dots.size() > 1 ? 2 : 3;
    if (strategy_.warps > kWarpsPerGroup || strategy_.stages <= leastStages) return std::nullopt;
    return lowerIfRoomy(attempt(strategy_.stages - 1, 2));
  }

  std::optional<Lowered> lowerIfRoomy(std::optional<Version> version) const {
    // The producer's own spills are counted too, and cost the consumers nothing.
    constexpr int kMostSpilledByAll = 256;
    if (!version) return std::nullopt;
    Program program = lowerAndAssemble(version->tile, version->registers);
    if (program.assembly && !assemblesWell(program, kMostSpilledByAll)) return std::nullopt;
    return Lowered{*std::move(version), std::move(program)};
  }

  /// Sums that are not in ordinary registers must be copied out for anything else to use them, so the others are a last
  /// resort.
  Program preferOrdinaryRegisters(const Version& version) const {
    if (kernel_.dots.empty() || version.registers.atLaunch <= target_.ordinaryRegisters)
      return lowerAndAssemble(version.tile, version.registers);
    Program program = lowerAndAssemble(version.tile, {.atLaunch = target_.ordinaryRegisters, .areLimited = true});
    return program.assembly && program.assembly->spilledBytes == 0 ? program
                                                                   : lowerAndAssemble(version.tile, version.registers);
  }

  /// The assembler cannot see dynamic shared memory, so it may spill for the sake of blocks that would not fit anyway.
  Program useIdleRegisters(const Version& version, Program program) const {
    const Assembly& first = *program.assembly;
    const int blocks = target_.residentBlocks(strategy_.warps, first.registers, program.sharedBytes);
    const int most = std::min(target_.registersPerThread(strategy_.warps, blocks), version.registers.atLaunch);
    if (most <= first.registers) return program;
    Program roomier = lowerAndAssemble(version.tile, {.atLaunch = most, .areLimited = true});
    return assemblesWell(roomier, first.spilledBytes - 1) ? roomier : program;
  }

  /// Occupancy is a staircase in the number of registers. A kernel that is just over a step is assembled again under
  /// it.
  Program climbOccupancyStep(const Version& version) const {
    constexpr int kEnoughWarps = 36;
    constexpr double kLeastShareKept = 0.75;
    constexpr double kLeastGain = 1.2;
    Program program = preferOrdinaryRegisters(version);
    if (target_.assemblerMindsOccupancy || version.tile.producer || !program.assembly) return program;
    if (program.assembly->spilledBytes > 0) return useIdleRegisters(version, std::move(program));
    const int used = program.assembly->registers;
    // To keep every warp resident, the assembler sinks prefetching loads to the end of their loop.
    const int fullOccupancy = target_.registersPerThread(target_.mostWarps, 1);
    if (used <= fullOccupancy && !version.prefetches.toRegisters.empty() && !version.registers.areLimited)
      return lowerAndAssemble(version.tile,
                              {.atLaunch = fullOccupancy + TargetInfo::kRegisterUnit, .areLimited = true});
    const auto blocksWith = [&](int registers) {
      return target_.residentBlocks(strategy_.warps, registers, program.sharedBytes);
    };
    const int blocks = blocksWith(used);
    const int fewer = target_.registersPerThread(strategy_.warps, blocks + 1);
    if (blocks * strategy_.warps >= kEnoughWarps || fewer < kLeastShareKept * used ||
        blocksWith(fewer) < kLeastGain * blocks)
      return program;
    Program tighter = lowerAndAssemble(version.tile, {.atLaunch = fewer, .areLimited = true});
    // Spills go through to the L2 cache. A few words are worth it only to a lone block that leaves memory idle while it
    // computes.
    const bool loadsAhead = !version.prefetches.toRegisters.empty() || !version.prefetches.toCache.empty();
    const int mostSpilledBytes = blocks == 1 && !loadsAhead ? 32 : 0;
    return assemblesWell(tighter, mostSpilledBytes) ? tighter : program;
  }

  /// The estimate of spare registers can be too high. A prefetched tile that is then spilled must first arrive, so it
  /// hides no latency.
  Lowered tradePrefetchesForSpills(Lowered lowered) {
    const std::optional<Assembly>& first = lowered.program.assembly;
    const Plan& plan = lowered.version.tile.plan;
    if (!first || first->spilledBytes == 0 || plan.hasProducer() || lowered.version.prefetches.toRegisters.empty())
      return lowered;
    std::optional<Version> plain = attempt(plan.strategy.stages, 1, Prefetching::ToCacheOnly);
    if (!plain) return lowered;
    Program program = climbOccupancyStep(*plain);
    if (!assemblesWell(program, 0)) return lowered;
    return {*std::move(plain), std::move(program)};
  }

  /// Before Hopper, `num_stages` is tuned for Triton, whose loops there have one buffer fewer. That one is given up
  /// where it keeps another block out.
  Lowered tradeStageForBlock(Lowered lowered) {
    constexpr int kEnoughWarps = 16;
    const Plan& plan = lowered.version.tile.plan;
    const int stages = plan.strategy.stages;
    if (target_.hasWgmma || target_.hasTcgen05 || plan.hasProducer() || plan.rings.empty() || options_.cooperative ||
        stages < std::max(strategy_.stages, 3))
      return lowered;
    const std::optional<Assembly>& assembly = lowered.program.assembly;
    const int registers = assembly ? assembly->registers
                                   : std::min(candidate(stages).neededRegisters, lowered.version.registers.atLaunch);
    const auto blocksOf = [&](const Version& version) {
      return target_.residentBlocks(strategy_.warps, registers, version.tile.shared.bytes);
    };
    if (blocksOf(lowered.version) * strategy_.warps >= kEnoughWarps) return lowered;
    std::optional<Version> shallower = attempt(stages - 1, 1);
    if (!shallower || blocksOf(*shallower) <= blocksOf(lowered.version)) return lowered;
    Program program = climbOccupancyStep(*shallower);
    return {*std::move(shallower), std::move(program)};
  }

  /// Points at the largest tile that is kept there or, failing that, of all.
  Diagnostic describeShortage() const {
    const ir::Function& fn = kernel_.fn;
    ir::Values tiles;
    for (const Buffer& buffer : candidates_.begin()->second.plan.buffers) tiles.push_back(buffer.value);
    const bool hasBuffers = !tiles.empty();
    fn.walk(ir::Function::body(), [&](ir::OpId id) {
      if (!hasBuffers && !fn.op(id).results.empty()) tiles.push_back(fn.op(id).result());
    });
    const ir::ValueId largest = std::ranges::max(tiles, {}, [&](ir::ValueId tile) { return bytesOf(fn, tile); });
    Diagnostic diagnostic = fn.diagnose(
        fn.definer(largest) ? fn.definer(largest)->location : ir::kNowhere, "out-of-resources",
        format("`{}` needs {} bytes of shared memory even with no pipelining, but the GPU has {} for one program",
               fn.name, neededBytes_, target_.sharedBytes));
    diagnostic.notes.push_back(
        {format("use smaller tiles: this one, {}, takes {} bytes", toString(fn.type(largest)), bytesOf(fn, largest))});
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
  std::optional<Version> attempt(int stages, int blocks, Prefetching prefetching = Prefetching::Anywhere) {
    const auto& [plan, layouts, neededRegisters] = candidate(stages);
    const int limit = target_.sharedBytesPerBlock(blocks);
    const int room = limit - SharedMemoryMap(plan).bytes;
    const bool isLimited = options_.maxRegisters > 0;
    const int mostRegisters = std::min(isLimited ? options_.maxRegisters : INT32_MAX, target_.mostRegistersPerThread);
    Registers registers = Registers::share(target_, plan, blocks, neededRegisters, mostRegisters);
    registers.areLimited = isLimited;
    const int spareRegisters = std::max(registers.atLaunch, registers.consumer) - neededRegisters;
    if (room < 0 || (blocks > 1 && spareRegisters < 0)) return std::nullopt;

    Prefetches prefetches = choosePrefetches(kernel_, plan, layouts, spareRegisters);
    if (prefetching == Prefetching::ToCacheOnly) prefetches = {.toCache = prefetches.toCache};
    const int leastStoreBytes = plan.strategy.warps * kLeastStoreBytesPerWarp;
    int storeBytes = std::clamp(static_cast<int>(std::bit_floor<unsigned>(room)), leastStoreBytes, kMostStoreBytes);
    for (;; storeBytes /= 2) {
      TileKernel tile(kernel_, plan, layouts, TmaStores::choose(kernel_, plan, layouts, storeBytes));
      runTilePasses(tile, prefetches, target_);
      neededBytes_ = tile.shared.bytes;
      if (neededBytes_ <= limit) return Version{std::move(tile), prefetches, registers};
      if (!plan.hasProducer() || neededBytes_ - limit > storeBytes - leastStoreBytes) return std::nullopt;
    }
  }

  const AnalyzedKernel& kernel_;
  const TargetInfo& target_;
  const Strategy& strategy_;
  const Options& options_;
  std::map<int, Candidate> candidates_;
  /// By the last attempt that got as far as allocation.
  int neededBytes_ = 0;
};

}  // namespace

Program fitAndLower(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                    const Options& options, const Observer& observe) {
  Fitter fitter(kernel, target, strategy, options);
  auto [version, program] = fitter.run();
  const TileKernel& tile = version.tile;
  if (observe) {
    // Only the version that was chosen is shown, so its passes run again.
    TileKernel shown(kernel, tile.plan, tile.layouts, tile.tmaStores);
    runTilePasses(shown, version.prefetches, target, observe);
  }
  if (options.inspect) options.inspect({tile, program});
  return std::move(program);
}

bool fitsWithTwoStages(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                       const Options& options) {
  return Fitter(kernel, target, strategy, options).fitsWith(2);
}

bool leavesRoomForOtherBlocks(const AnalyzedKernel& kernel, const TargetInfo& target, const Strategy& strategy,
                              const Options& options) {
  return Fitter(kernel, target, strategy, options).fitsTwice();
}

}  // namespace despina::gpu
