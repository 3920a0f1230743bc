#include "runtime/cuda/cuda_driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>

#include "despina/error.h"
#include "runtime/environment.h"
#include "support/format.h"

namespace despina::runtime::cuda {
namespace {

// From CUdevice_attribute and CUpointer_attribute.
constexpr int kRegistersPerBlock = 12;
constexpr int kClockRate = 13;
constexpr int kMultiprocessorCount = 16;
constexpr int kMemoryClockRate = 36;
constexpr int kMemoryBusWidth = 37;
constexpr int kThreadsPerMultiprocessor = 39;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kSharedBytesPerBlockOptIn = 97;
constexpr int kDeviceOrdinal = 9;

constexpr Result kAssertionFailed = 710;

constexpr int kMostDevices = 256;

/// A CUdevResource of multiprocessors.
struct Multiprocessors {
  static constexpr int kType = 1;

  std::byte header[96];
  int count;
  std::byte rest[412];  // 44 today, with room to grow
};

std::string textOf(const Driver& functions, Result result) {
  const char* text = nullptr;
  functions.getErrorString(result, &text);
  return format("{} (error {})", text == nullptr ? "unknown error" : text, result);
}

Driver openDriver() {
  const std::string chosen = setting("DESPINA_CUDA_DRIVER");
  void* library = dlopen(chosen.empty() ? "libcuda.so.1" : chosen.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) throw Error("no-cuda", format("cannot open NVIDIA's driver: {}", dlerror()));
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library, symbol);
    if (address == nullptr)
      throw Error("no-cuda", format("NVIDIA's driver lacks {}: CUDA 12 or later is needed", symbol));
    return address;
  };
  Driver functions;
#define DESPINA_FIND(member, symbol, ...) \
  functions.member = reinterpret_cast<decltype(functions.member)>(find(#symbol));
  DESPINA_CUDA_FUNCTIONS(DESPINA_FIND)
#undef DESPINA_FIND
  functions.getContextResource =
      reinterpret_cast<decltype(functions.getContextResource)>(dlsym(library, "cuCtxGetDevResource"));
  if (const Result result = functions.init(0); result != 0) {
    throw Error("no-cuda", format("cannot start NVIDIA's driver: {}", textOf(functions, result)));
  }
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = openDriver();
  return kDriver;
}

std::string describe(Result result) { return textOf(driver(), result); }

void fail(Result result, std::string_view doing) {
  throw Error(result == kAssertionFailed ? "assertion-failed" : "cuda-error",
              format("CUDA failed while {}: {}", doing, describe(result)));
}

DeviceProperties propertiesOf(int device) {
  const std::string doing = format("asking about cuda:{}", device);
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().getDeviceAttribute(&value, which, device), doing);
    return value;
  };
  char name[256] = {};
  check(driver().getDeviceName(name, sizeof name - 1, device), doing);
  const int architecture = (10 * attribute(kCapabilityMajor)) + attribute(kCapabilityMinor);
  return {.name = name,
          .architecture = architecture,
          .multiprocessors = attribute(kMultiprocessorCount),
          .sharedBytesPerBlock = attribute(kSharedBytesPerBlockOptIn),
          .registersPerBlock = attribute(kRegistersPerBlock),
          .clockKilohertz = attribute(kClockRate),
          .memoryClockKilohertz = attribute(kMemoryClockRate),
          .memoryBusBits = attribute(kMemoryBusWidth),
          .warpSize = 32,
          .threadsPerMultiprocessor = attribute(kThreadsPerMultiprocessor),
          .architectureName = format("sm_{}", architecture)};
}

std::optional<Device> ownerOf(const void* address) {
  int index = -1;
  if (driver().getPointerAttribute(&index, kDeviceOrdinal, address) != 0 || index < 0) return std::nullopt;
  return Device::cuda(index);
}

Handle primaryContext(int device) {
  static std::array<std::atomic<Handle>, kMostDevices> contexts;
  if (device < 0 || device >= kMostDevices) throw Error("bad-launch", format("there is no cuda:{}", device));
  Handle context = contexts[device];
  if (context == nullptr) {
    check(driver().retainPrimaryContext(&context, device), format("opening cuda:{}", device));
    contexts[device] = context;
  }
  return context;
}

ContextScope::ContextScope(int device) {
  check(driver().getContext(&found_), "reading the current context");
  const Handle primary = primaryContext(device);
  int home = -1;
  const bool suits =
      found_ == primary || (found_ != nullptr && driver().getContextDevice(&home) == 0 && home == device);
  enter(suits ? found_ : primary);
}

ContextScope::ContextScope(Handle context) {
  check(driver().getContext(&found_), "reading the current context");
  enter(context);
}

void ContextScope::enter(Handle context) {
  if (context != found_) check(driver().setContext(context), "switching context");
  context_ = context;
}

ContextScope::~ContextScope() {
  if (context_ != found_) driver().setContext(found_);
}

std::optional<int> ContextScope::multiprocessorsFor(Handle stream, int device) const {
  const Driver& functions = driver();
  Handle context = context_;
  if (stream != nullptr && functions.getStreamContext(stream, &context) != 0) return std::nullopt;
  if (context == primaryContext(device) || functions.getContextResource == nullptr) return std::nullopt;
  alignas(8) Multiprocessors share{};
  if (functions.getContextResource(context, &share, Multiprocessors::kType) != 0 || share.count <= 0)
    return std::nullopt;
  return share.count;
}

}  // namespace despina::runtime::cuda
