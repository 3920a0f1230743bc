#include "runtime/tuning/spare_memory.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "runtime/gpu.h"

namespace despina::runtime {
namespace {

/// Linux grants more than it has, and kills the process that then uses it.
size_t mostHostBytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2; }

}  // namespace

SpareMemory::SpareMemory(Device device, size_t bytes) : device_(device) {
  if (device.isGpu()) {
    memory_ = Gpu::enter(device)->allocate(bytes);
  } else if (bytes <= mostHostBytes()) {
    memory_.reset(std::malloc(bytes), std::free);
  }
  size_ = memory_ ? bytes : 0;
}

void copyMemory(Device toDevice, const std::byte* to, Device fromDevice, std::span<const std::byte> from,
                void* stream) {
  auto* target = const_cast<std::byte*>(to);
  if (!toDevice.isGpu() && !fromDevice.isGpu()) {
    std::memcpy(target, from.data(), from.size());
    return;
  }
  const auto gpu = Gpu::enter(toDevice.isGpu() ? toDevice : fromDevice);
  if (toDevice == fromDevice) return gpu->copy(target, from, stream);
  gpu->waitFor(stream);
  if (fromDevice.isGpu()) return gpu->download(target, from);
  gpu->upload(target, from);
}

}  // namespace despina::runtime
