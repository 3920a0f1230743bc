#include "device.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace {

/// Calls a function of the driver. The arguments must have the types of its parameters.
template <typename... Arguments>
void cuda(const char* name, Arguments... arguments) {
  static const char* const kChosen = std::getenv("DESPINA_CUDA_DRIVER");  // which the kernels heed too
  static void* const kDriver = dlopen(kChosen ? kChosen : "libcuda.so.1", RTLD_LAZY);
  void* function = kDriver ? dlsym(kDriver, name) : nullptr;
  if (!function) throw std::runtime_error(std::string("there is no NVIDIA driver that has ") + name);
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...))
    throw std::runtime_error(std::string(name) + " failed with error " + std::to_string(result));
}

/// Each token reads every weight once. In pages of 4 KB, a core would stop at each to look its address up.
void* allocateOnHost(size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t unit = size < kHugePage / 2 ? 64 : kHugePage;
  const size_t rounded = (size / unit + 1) * unit;
  void* memory = std::aligned_alloc(unit, rounded);
  if (memory && unit == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
  return memory;
}

}  // namespace

Device::Device(bool isGpu) : isGpu_(isGpu) {
  if (!isGpu) return;
  void* context = nullptr;
  cuda("cuInit", 0U);
  cuda("cuDevicePrimaryCtxRetain", &context, 0);
  cuda("cuCtxSetCurrent", context);
}

void* Device::allocateBytes(size_t size) {
  void* memory = isGpu_ ? nullptr : allocateOnHost(size);
  if (isGpu_) cuda("cuMemAlloc_v2", &memory, size);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void Device::copy(void* to, const void* from, size_t size, bool isToDevice) {
  if (isGpu_) return cuda(isToDevice ? "cuMemcpyHtoD_v2" : "cuMemcpyDtoH_v2", to, from, size);
  std::memcpy(to, from, size);
}

std::function<void()> Device::record(const std::function<void()>& launch) {
  void* graph = nullptr;
  void* executable = nullptr;
  cuda("cuStreamCreate", &stream_, 0U);  // the default stream cannot be captured
  cuda("cuStreamBeginCapture_v2", stream_, 0);
  launch();
  cuda("cuStreamEndCapture", stream_, &graph);
  cuda("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  stream_ = nullptr;
  return [executable] { cuda("cuGraphLaunch", executable, static_cast<void*>(nullptr)); };
}
