#include "runtime/cuda_driver.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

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
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kSharedBytesPerBlockOptIn = 97;
constexpr int kDevicePointer = 3;

constexpr Result kAssertionFailed = 710;

std::string describe(const Driver& functions, Result result) {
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
  if (const Result result = functions.init(0); result != 0) {
    throw Error("no-cuda", format("cannot start NVIDIA's driver: {}", describe(functions, result)));
  }
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = openDriver();
  return kDriver;
}

void fail(Result result, std::string_view doing) {
  throw Error(result == kAssertionFailed ? "assertion-failed" : "cuda-error",
              format("CUDA failed while {}: {}", doing, describe(driver(), result)));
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
  return {.name = name,
          .architecture = (10 * attribute(kCapabilityMajor)) + attribute(kCapabilityMinor),
          .multiprocessors = attribute(kMultiprocessorCount),
          .sharedBytesPerBlock = attribute(kSharedBytesPerBlockOptIn),
          .registersPerBlock = attribute(kRegistersPerBlock),
          .clockKilohertz = attribute(kClockRate),
          .memoryClockKilohertz = attribute(kMemoryClockRate),
          .memoryBusBits = attribute(kMemoryBusWidth)};
}

Handle primaryContext(int device) {
  static std::mutex mutex;
  static std::map<int, Handle> contexts;
  const std::lock_guard lock(mutex);
  Handle& context = contexts[device];
  if (context == nullptr) check(driver().retainPrimaryContext(&context, device), format("opening cuda:{}", device));
  return context;
}

bool isPinned(const void* address) {
  const void* onDevice = nullptr;
  return driver().getPointerAttribute(static_cast<void*>(&onDevice), kDevicePointer, address) == 0 &&
         onDevice == address;
}

ContextScope::ContextScope(Handle context) {
  Handle current = nullptr;
  check(driver().getContext(&current), "reading the current context");
  if (current == context) return;
  check(driver().setContext(context), "switching context");
  displaced_ = current;
}

ContextScope::~ContextScope() {
  if (displaced_ != nullptr) driver().setContext(displaced_);
}

}  // namespace despina::runtime::cuda
