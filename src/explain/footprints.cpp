#include "explain/footprints.h"

#include <algorithm>
#include <tuple>

#include "support/format.h"

namespace despina::explain {
namespace {

using eval::Patch;

constexpr std::chrono::milliseconds kTracingTime{3000};

struct Coverage {
  int64_t distinct = 0;
  /// From the lowest element to the highest.
  int64_t span = 0;
};

Coverage coverageOf(std::vector<Patch> patches) {
  const auto geometry = [](const Patch& p) { return std::tie(p.start, p.pitch, p.liveRows, p.liveColumns); };
  std::sort(patches.begin(), patches.end(), [&](const Patch& a, const Patch& b) { return geometry(a) < geometry(b); });
  std::vector<Patch::Interval> runs;
  for (size_t i = 0; i < patches.size(); ++i) {
    const Patch& patch = patches[i];
    if (!patch.isLive() || (i > 0 && geometry(patch) == geometry(patches[i - 1]))) continue;
    for (int64_t row = patch.liveRows.begin; row < patch.liveRows.end; ++row) {
      const int64_t begin = patch.start + row * patch.pitch + patch.liveColumns.begin;
      if (runs.empty() || runs.back().end != begin) runs.push_back({begin, begin});
      runs.back().end += patch.liveColumns.size();
    }
  }
  if (runs.empty()) return {};
  std::sort(runs.begin(), runs.end());
  Coverage coverage;
  int64_t reached = runs.front().begin;
  for (const auto& [begin, end] : runs) {
    coverage.distinct += std::max<int64_t>(end - std::max(begin, reached), 0);
    reached = std::max(reached, end);
  }
  coverage.span = reached - runs.front().begin;
  return coverage;
}

void remarkOnMasks(const ir::Function& fn, const eval::Trace& trace, Remarks& remarks) {
  std::map<ir::LocationId, eval::Trace::Lanes> byPlace;
  for (const auto& [id, lanes] : trace.accesses) {
    byPlace[fn.op(id).location].all += lanes.all;
    byPlace[fn.op(id).location].live += lanes.live;
  }
  for (const auto& [where, lanes] : byPlace) {
    const double percent = 100 * (1 - lanes.live / lanes.all);
    if (percent >= 5)
      remarks.push_back({where, format("in this launch, {:.0f}% of the lanes are masked off", percent)});
  }
}

}  // namespace

Run measureWork(const ir::Function& fn, std::span<const uint64_t> arguments, Grid grid,
                std::span<const eval::Storage> storages, Remarks& remarks) {
  const eval::Trace trace = eval::trace(fn, arguments, grid, storages, kTracingTime);
  Run run{.grid = format("({}, {}, {})", grid.x, grid.y, grid.z),
          .programs = int64_t{grid.x} * grid.y * grid.z,
          .tracedPrograms = trace.programs};
  if (trace.programs == 0) return run;
  const double scale = static_cast<double>(run.programs) / static_cast<double>(trace.programs);
  run.operations = trace.operations * scale;
  remarkOnMasks(fn, trace, remarks);

  std::map<std::tuple<int, bool, int>, std::vector<Patch>> groups;
  for (const Patch& patch : trace.patches) groups[{patch.parameter, patch.writes, patch.elementBytes}].push_back(patch);
  for (const auto& [key, patches] : groups) {
    const auto [parameter, writes, elementBytes] = key;
    const Coverage coverage = coverageOf(patches);
    run.bytes +=
        std::min(static_cast<double>(coverage.distinct) * scale, static_cast<double>(coverage.span)) * elementBytes;

    const eval::Storage& storage = storages[parameter];
    const auto elements =
        static_cast<int64_t>(storage.isKnown ? (storage.end - arguments[parameter]) / elementBytes : 0);
    const std::string title = format("{}, {}", fn.parameters[parameter].name, writes ? "written" : "read");
    run.pictures.emplace_back(draw(patches, elements, 64, 64)).title = title;
    run.smallPictures.emplace_back(draw(patches, elements, 8, 64)).title = title;
  }
  return run;
}

}  // namespace despina::explain
