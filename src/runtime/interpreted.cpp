// Launches on the reference evaluator, whatever device the tensors are on.

#include <algorithm>

#include "despina/error.h"
#include "eval/eval.h"
#include "ir/printer.h"
#include "runtime/cuda_driver.h"
#include "runtime/executable.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// A stretch of a GPU's memory, and its copy on the host.
struct Mirror {
  uint64_t begin;
  uint64_t end;
  std::vector<std::byte> bytes;

  const void* onDevice() const { return reinterpret_cast<const void*>(begin); }
  /// Keeps the alignment of the original.
  std::byte* onHost() { return bytes.data() + (begin % 16); }
};

/// One mirror for each run of overlapping arguments.
std::vector<Mirror> planMirrors(const Call& call) {
  std::vector<Mirror> stretches;
  for (const auto& [pointer, parameter, position] : call.pointers()) {
    if (pointer->address == nullptr) continue;
    if (pointer->reach.empty()) {
      throw Error("bad-launch",
                  format("the evaluator cannot copy '{}' from the GPU, as its size is unknown", parameter->name));
    }
    const auto begin = reinterpret_cast<uint64_t>(pointer->reach.data());
    stretches.push_back({begin, begin + pointer->reach.size()});
  }
  std::sort(stretches.begin(), stretches.end(), [](const Mirror& a, const Mirror& b) { return a.begin < b.begin; });
  std::vector<Mirror> mirrors;
  for (const Mirror& stretch : stretches) {
    if (mirrors.empty() || stretch.begin >= mirrors.back().end) mirrors.push_back(stretch);
    mirrors.back().end = std::max(mirrors.back().end, stretch.end);
  }
  return mirrors;
}

/// What each pointer may reach, wherever `values` has moved it.
std::vector<eval::Storage> storagesOf(const Call& call, std::span<const uint64_t> values) {
  std::vector<eval::Storage> storages(values.size());
  for (const auto& [pointer, parameter, position] : call.pointers()) {
    const uint64_t begin =
        reinterpret_cast<uint64_t>(pointer->reach.data()) + values[position] - call.values()[position];
    storages[position] = {!pointer->reach.empty() || pointer->address == nullptr, begin, begin + pointer->reach.size()};
  }
  return storages;
}

class Interpreted final : public Executable {
 public:
  Interpreted(Job source, Device device) : Executable(std::move(source), device) {
    if (const Observer dump = dumper(job())) showForms(dump);
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    if (device().isCuda()) return runOnMirrors(call, grid, options);
    evaluate(call, call.values(), grid, options);
  }

 private:
  void evaluate(const Call& call, std::span<const uint64_t> values, Grid grid, const LaunchOptions& options) const {
    const std::vector<eval::Storage> storages = storagesOf(call, values);
    eval::run(
        job().function, values, grid,
        {.isInterrupted = interruptionOf(options.caller), .checks = options.compile.checks, .storages = storages});
  }

  void runOnMirrors(const Call& call, Grid grid, const LaunchOptions& options) const {
    const cuda::ContextScope context(cuda::primaryContext(device().index));
    cuda::check(cuda::driver().synchronizeStream(options.stream), "waiting for the stream");
    std::vector<Mirror> mirrors = planMirrors(call);
    std::vector<uint64_t> values(call.values().begin(), call.values().end());
    for (Mirror& mirror : mirrors) {
      mirror.bytes.resize(mirror.end - mirror.begin + 16);
      cuda::check(cuda::driver().copyToHost(mirror.onHost(), mirror.onDevice(), mirror.end - mirror.begin),
                  "reading a tensor");
      for (const BoundPointer& bound : call.pointers()) {
        const auto start = reinterpret_cast<uint64_t>(bound.pointer->reach.data());
        if (start < mirror.begin || start >= mirror.end) continue;
        values[bound.position] += reinterpret_cast<uint64_t>(mirror.onHost()) - mirror.begin;
      }
    }
    evaluate(call, values, grid, options);
    for (Mirror& mirror : mirrors) {
      cuda::check(cuda::driver().copyToDevice(mirror.onDevice(), mirror.onHost(), mirror.end - mirror.begin),
                  "writing a tensor");
    }
    cuda::check(cuda::driver().synchronizeStream(nullptr), "writing a tensor");
  }

  void showForms(const Observer& observe) const override {
    observe("ir", ir::print(job().function, {.locations = true}));
  }
};

}  // namespace

std::unique_ptr<Executable> makeInterpreted(Job job, Device device) {
  return std::make_unique<Interpreted>(std::move(job), device);
}

}  // namespace despina::runtime
