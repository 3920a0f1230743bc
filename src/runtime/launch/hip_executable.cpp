// Loads a kernel onto one of AMD's GPUs, and launches it.

#include <map>
#include <memory_resource>

#include "despina/error.h"
#include "runtime/compile/artifact.h"
#include "runtime/compile/guard.h"
#include "runtime/hip/hip_runtime.h"
#include "runtime/hip/printout.h"
#include "runtime/launch/executable.h"
#include "runtime/launch/gpu_limits.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

/// What is loaded stays, since a graph may refer to it for as long as the process lives. So equal code is loaded once.
hip::Handle loadedOnto(int device, const GpuBinary& binary) {
  static ForkSafeMutex mutex;
  // Never destroyed, since other threads may launch during exit. HIP may read an image after it has loaded it.
  static auto& loaded = *new std::map<std::pair<int, std::string>, hip::Handle>;
  const ForkDelay delay;
  const std::lock_guard lock(mutex);
  auto& [place, function] = *loaded.try_emplace({device, binary.image}).first;
  if (function != nullptr) return function;
  const hip::DeviceScope scope(device);
  const std::string doing = "loading " + binary.program.entry;
  hip::Handle module = nullptr;
  hip::check(hip::api().loadModule(&module, place.second.data()), doing);
  hip::check(hip::api().getFunction(&function, module, binary.program.entry.c_str()), doing);
  return function;
}

class HipExecutable final : public Executable {
 public:
  HipExecutable(Job source, Device device)
      : Executable(std::move(source), device), binary_(deserialize(codeOf(job()))) {
    binary_.program.text = {};
    function_ = loadedOnto(device.index, binary_);
    if (!job().options.cooperative) return;
    const hip::DeviceScope scope(device.index);
    int blocks = 0;
    hip::check(api_.getOccupancy(&blocks, function_, program_.threads, program_.sharedBytes), launching_);
    residentBlocks_ = blocks * propertiesOf(device).multiprocessors;
  }

  Resources resources() const override {
    return {program_.threads, program_.sharedBytes, binary_.registers, binary_.spilledBytes};
  }

  void run(const Call& call, Grid grid, const LaunchOptions& options) const override {
    requireGridForHip(job().function.name, grid, program_.threads);
    std::byte storage[1 << 10];
    std::pmr::monotonic_buffer_resource arena(storage, sizeof storage);
    std::pmr::vector<const void*> parameters(&arena);
    parameters.reserve(call.values().size() + 1);
    // HIP copies each parameter's own size, and the low bytes come first.
    for (const uint64_t& value : call.values()) parameters.push_back(&value);

    const hip::DeviceScope scope(device().index);
    if (program_.printSites.empty()) return launch(grid, options.stream, parameters.data());

    if (isBeingCaptured(device(), options.stream)) {
      throw Error("bad-launch", format("{}() prints, so on AMD's GPUs a graph cannot capture it", job().function.name));
    }
    const hip::Printout printout;
    const gpu::PrintBuffer* buffer = printout.buffer();
    parameters.push_back(static_cast<const void*>(&buffer));
    try {
      launch(grid, options.stream, parameters.data());
      hip::check(api_.synchronizeStream(options.stream), "running " + job().function.name);
    } catch (const Error&) {
      printout.print(job().function.name, program_.printSites);  // it may tell what went wrong
      throw;
    }
    printout.print(job().function.name, program_.printSites);
  }

 private:
  void launch(Grid grid, void* stream, const void** parameters) const {
    const auto [x, y, z] = grid;
    const int threads = program_.threads;
    const int shared = program_.sharedBytes;
    if (!job().options.cooperative)
      return hip::check(api_.launch(function_, x, y, z, threads, 1, 1, shared, stream, parameters, nullptr),
                        launching_);
    requireAllResident(job().function.name, int64_t{x} * y * z, residentBlocks_);
    hip::check(api_.launchCooperatively(function_, x, y, z, threads, 1, 1, shared, stream, parameters), launching_);
  }

  void showForms(const Observer& observe) const override { showGpuForms(job(), observe); }

  const hip::Api& api_ = hip::api();
  const std::string launching_ = "launching " + job().function.name;
  GpuBinary binary_;
  const gpu::Program& program_ = binary_.program;
  hip::Handle function_ = nullptr;
  /// Known only for a cooperative launch.
  int residentBlocks_ = 0;
};

}  // namespace

std::unique_ptr<Executable> makeHipExecutable(Job job, Device device) {
  requirePassedSelfTest(device);
  return std::make_unique<HipExecutable>(std::move(job), device);
}

}  // namespace despina::runtime
