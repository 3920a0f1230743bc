#include "runtime/cuda/gpu_module.h"

#include <map>
#include <mutex>
#include <tuple>

#include "despina/error.h"
#include "runtime/cache/digest.h"
#include "support/format.h"

namespace despina::runtime {
namespace {

// From CUfunction_attribute.
constexpr int kMaxDynamicSharedBytes = 8;

// From CUjit_option.
constexpr int kErrorLog = 5;
constexpr int kErrorLogSize = 6;
constexpr int kGenerateLineInfo = 13;

/// Whether the fault lies with the code, not with the state of the device. From CUresult: an invalid image, none for
/// this GPU, invalid PTX, an unsupported version of PTX, invalid source, and a missing symbol.
bool refusesCode(cuda::Result result) {
  return result == 200 || result == 209 || result == 218 || result == 222 || result == 300 || result == 500;
}

}  // namespace

GpuModule::GpuModule(GpuBinary binary) : binary_(std::move(binary)), digest_(digest(serialize(binary_))) {}

LoadedFunction GpuModule::function() const {
  // A context's handle may be used again once it is destroyed, but its id is not.
  using Place = std::tuple<cuda::Handle, uint64_t, std::string>;
  static std::mutex mutex;
  static auto& loaded = *new std::map<Place, LoadedFunction>;  // other threads may launch during exit
  Place place{nullptr, 0, digest_};
  cuda::check(cuda::driver().getContext(&std::get<0>(place)), "reading the current context");
  cuda::driver().getContextId(std::get<0>(place), &std::get<1>(place));
  if (const std::lock_guard lock(mutex); loaded.contains(place)) return loaded.at(place);
  const LoadedFunction function = load();
  const std::lock_guard lock(mutex);
  return loaded.emplace(std::move(place), function).first->second;
}

LoadedFunction GpuModule::load() const {
  const cuda::Driver& driver = cuda::driver();
  const gpu::Program& program = binary_.program;
  const std::string doing = "loading " + program.entry;

  std::string log(1 << 13, '\0');
  int options[] = {kErrorLog, kErrorLogSize, kGenerateLineInfo};
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1), reinterpret_cast<void*>(1)};
  cuda::Handle module = nullptr;
  LoadedFunction function;
  cuda::Result result = driver.loadModule(&module, binary_.image.c_str(), std::size(options), options, values);
  if (result == 0) result = driver.getFunction(&function.handle, module, program.entry.c_str());
  if (refusesCode(result)) {
    throw Error("assembler-failed",
                format("NVIDIA's driver refused {}: {}\n{}", program.entry, cuda::describe(result), log.c_str()));
  }
  cuda::check(result, doing);

  if (program.hasAnchor()) {
    cuda::check(driver.getGlobal(&function.anchor, nullptr, module, gpu::kTensorMapAnchor), doing);
  }
  cuda::check(driver.setFunctionAttribute(function.handle, kMaxDynamicSharedBytes, program.sharedBytes), doing);
  cuda::check(
      driver.getOccupancy(&function.blocksPerMultiprocessor, function.handle, program.threads, program.sharedBytes),
      doing);
  return function;
}

}  // namespace despina::runtime
