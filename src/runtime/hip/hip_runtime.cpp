#include "runtime/hip/hip_runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

#include "despina/error.h"
#include "runtime/environment.h"
#include "support/format.h"

namespace despina::runtime::hip {
namespace {

/// In order of preference. Two copies of HIP in one process would not know each other's memory and streams.
std::vector<std::string> candidateLibraries() {
  if (std::string chosen = setting(kRuntimeSetting); !chosen.empty()) return {chosen};
  std::vector<std::string> loaded;
  const auto note = [](dl_phdr_info* library, size_t, void* found) {
    if (std::filesystem::path(library->dlpi_name).filename().string().starts_with("libamdhip64"))
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &loaded);
  if (!loaded.empty()) return loaded;
  // The library is slow to load, and many machines have it that have no such GPU.
  if (access("/dev/kfd", F_OK) != 0) throw Error("no-hip", "there is no /dev/kfd, so AMD's driver is not loaded");
  const std::string rocm = setting("ROCM_PATH").empty() ? "/opt/rocm" : setting("ROCM_PATH");
  return {packagesFolder() + "torch/lib/libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
          rocm + "/lib/libamdhip64.so"};
}

void* openLibrary() {
  std::vector<std::string> problems;
  for (const std::string& path : candidateLibraries()) {
    if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    problems.emplace_back(dlerror());
  }
  throw Error("no-hip",
              format("cannot open AMD's HIP runtime; {} can name it: {}", kRuntimeSetting, join(problems, "; ")));
}

std::string textOf(const Api& functions, Result result) {
  return format("{} (error {})", functions.getErrorString(result), result);
}

Api openApi() {
  void* library = openLibrary();
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library, symbol);
    if (address == nullptr)
      throw Error("no-hip", format("AMD's HIP runtime lacks {}: ROCm 6 or later is needed", symbol));
    return address;
  };
  Api functions;
#define DESPINA_FIND(member, symbol, ...) \
  functions.member = reinterpret_cast<decltype(functions.member)>(find(#symbol));
  DESPINA_HIP_FUNCTIONS(DESPINA_FIND)
#undef DESPINA_FIND
  if (const Result result = functions.init(0); result != 0)
    throw Error("no-hip", format("cannot start AMD's HIP runtime: {}", textOf(functions, result)));
  return functions;
}

}  // namespace

const Api& api() {
  static const Api kApi = openApi();
  return kApi;
}

bool succeeded(Result result) {
  if (result != 0) api().takeLastError();
  return result == 0;
}

void check(Result result, std::string_view doing) {
  if (result == 0) return;
  const std::string problem = textOf(api(), result);
  api().takeLastError();
  throw Error("hip-error", format("HIP failed while {}: {}", doing, problem));
}

Properties rawPropertiesOf(int device) {
  Properties properties{};
  check(api().getProperties(&properties, device), format("asking about hip:{}", device));
  return properties;
}

DeviceProperties propertiesOf(int device) {
  const Properties raw = rawPropertiesOf(device);
  return {.name = raw.name,
          .architecture = (10 * raw.major) + raw.minor,
          .multiprocessors = raw.multiProcessorCount,
          .sharedBytesPerBlock = static_cast<int>(raw.sharedMemPerBlock),
          .registersPerBlock = raw.regsPerBlock,
          .clockKilohertz = raw.clockRate,
          .memoryClockKilohertz = raw.memoryClockRate,
          .memoryBusBits = raw.memoryBusWidth,
          .warpSize = raw.warpSize,
          .threadsPerMultiprocessor = raw.maxThreadsPerMultiProcessor,
          .architectureName = raw.gcnArchName};
}

std::optional<Device> ownerOf(const void* address) {
  PointerAttributes memory{};
  if (!succeeded(api().getPointerAttributes(&memory, address)) || memory.type == kUnregisteredMemory)
    return std::nullopt;
  return Device::hip(memory.device);
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(api().getDevice(&found_), "reading the current device");
  if (found_ != device) check(api().setDevice(device), format("switching to hip:{}", device));
}

DeviceScope::~DeviceScope() {
  if (found_ != device_) api().setDevice(found_);
}

}  // namespace despina::runtime::hip
