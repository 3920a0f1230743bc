#include "runtime/gpu.h"

#include "despina/stream.h"
#include "runtime/cuda/cuda_driver.h"
#include "runtime/hip/hip_runtime.h"

namespace despina {

std::unique_ptr<const runtime::Gpu> runtime::Gpu::enter(Device device) {
  if (!device.isGpu()) return nullptr;
  return device.isHip() ? hip::enter(device.index) : cuda::enter(device.index);
}

void runtime::Gpu::orderStreams(std::span<void* const> leaders, std::span<void* const> waiters) const {
  for (void* leader : leaders) {
    const std::unique_ptr<Event> event = record(leader, Timing::Off);
    for (void* waiter : waiters) event->holdBack(waiter);
  }
}

bool runtime::isBeingCaptured(Device device, void* stream) {
  return device.isGpu() && Gpu::enter(device)->isCapturing(stream);
}

std::optional<StreamMark> StreamMark::place(Device device, void* stream) {
  const auto gpu = runtime::Gpu::enter(device);
  if (!gpu || gpu->isCapturing(stream)) return std::nullopt;
  StreamMark mark;
  mark.event_ = gpu->record(stream, runtime::Timing::Off);
  return mark;
}

bool StreamMark::isReached() const { return static_cast<const runtime::Event*>(event_.get())->isReached(); }

}  // namespace despina
