#include "runtime/tuning/spare_memory.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "runtime/cuda/cuda_driver.h"

namespace despina::runtime {
namespace {

constexpr cuda::Result kOutOfMemory = 2;

/// Linux grants more than it has, and kills the process that then uses it.
size_t mostHostBytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2; }

}  // namespace

SpareMemory::SpareMemory(Device device, size_t bytes) : device_(device) {
  if (device.isCuda()) {
    void* address = nullptr;
    const cuda::Result result = cuda::driver().allocate(&address, bytes);
    if (result == kOutOfMemory) return;
    cuda::check(result, "allocating memory");
    memory_.reset(address, [device](void* allocated) {
      const cuda::ContextScope context(device.index);
      cuda::driver().synchronizeContext();
      cuda::driver().free(allocated);
    });
  } else if (bytes <= mostHostBytes()) {
    memory_.reset(std::malloc(bytes), std::free);
  }
  size_ = memory_ ? bytes : 0;
}

void copyMemory(Device toDevice, const std::byte* to, Device fromDevice, std::span<const std::byte> from,
                void* stream) {
  constexpr std::string_view kDoing = "copying a tensor";
  auto* target = const_cast<std::byte*>(to);
  if (!toDevice.isCuda() && !fromDevice.isCuda()) {
    std::memcpy(target, from.data(), from.size());
    return;
  }
  const cuda::Driver& driver = cuda::driver();
  if (toDevice == fromDevice) return cuda::check(driver.copyOnDevice(to, from.data(), from.size(), stream), kDoing);
  cuda::check(driver.synchronizeStream(stream), kDoing);
  if (fromDevice.isCuda()) return cuda::check(driver.copyToHost(target, from.data(), from.size()), kDoing);
  // This returns once the driver has taken the bytes, which it then sends on the default stream.
  cuda::check(driver.copyToDevice(to, from.data(), from.size()), kDoing);
  cuda::check(driver.synchronizeStream(nullptr), kDoing);
}

}  // namespace despina::runtime
