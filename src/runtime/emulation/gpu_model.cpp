#include <algorithm>
#include <array>

#include "despina/emulation.h"
#include "gpu/target.h"
#include "runtime/environment.h"
#include "support/format.h"

namespace despina {
namespace {

struct Card {
  int architecture;
  std::string_view name;
  int multiprocessors;
  int clockMegahertz;
  int memoryClockMegahertz;
  int memoryBusBits;
  int64_t memoryGibibytes;
  int cacheMebibytes;
};

constexpr auto kCards = std::to_array<Card>({
    {120, "GeForce RTX 5090", 170, 2407, 14001, 512, 32, 96},
    {100, "B200", 148, 1965, 3996, 7680, 180, 126},
    {90, "H100 80GB HBM3", 132, 1980, 2619, 5120, 80, 50},
    {89, "GeForce RTX 4090", 128, 2520, 10501, 384, 24, 72},
    {86, "GeForce RTX 3090", 82, 1695, 9751, 384, 24, 6},
    {80, "A100-SXM4-80GB", 108, 1410, 1593, 5120, 80, 40},
    {75, "T4", 40, 1590, 5001, 256, 15, 4},
});

}  // namespace

GpuModel gpuModel(std::string_view name) {
  const int architecture = runtime::parseArchitecture(name, "the GPU to emulate");
  // An architecture that has no card here takes the sizes of the one before it.
  const Card& card = *std::ranges::find_if(kCards, [&](const Card& each) { return each.architecture <= architecture; });
  const auto chip = gpu::TargetInfo::of(architecture);
  return {.properties = {.name = card.architecture == architecture ? format("NVIDIA {} (emulated)", card.name)
                                                                   : format("NVIDIA sm_{} (emulated)", architecture),
                         .architecture = architecture,
                         .multiprocessors = card.multiprocessors,
                         .sharedBytesPerBlock = chip.sharedBytes,
                         .registersPerBlock = chip.registers,
                         .clockKilohertz = 1000 * card.clockMegahertz,
                         .memoryClockKilohertz = 1000 * card.memoryClockMegahertz,
                         .memoryBusBits = card.memoryBusBits,
                         .warpSize = chip.warpSize,
                         .threadsPerMultiprocessor = chip.mostWarps * chip.warpSize,
                         .architectureName = format("sm_{}", architecture)},
          .memoryBytes = card.memoryGibibytes << 30,
          .cacheBytes = card.cacheMebibytes << 20};
}

}  // namespace despina
