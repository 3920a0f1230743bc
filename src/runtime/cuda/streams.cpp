#include "runtime/cuda/streams.h"

#include "despina/stream.h"

namespace despina {
namespace {

constexpr unsigned kDisableTiming = 2;  // a CUevent_flags
constexpr int kRelaxedCapture = 2;      // a CUstreamCaptureMode
constexpr runtime::cuda::Result kNotReady = 600;

}  // namespace

bool runtime::isBeingCaptured(Device device, void* stream) {
  if (!device.isCuda()) return false;
  const cuda::ContextScope scope(device.index);
  int status = 0;
  return cuda::driver().isCapturing(stream, &status) != 0 || status != 0;
}

runtime::cuda::Event runtime::cuda::recordEvent(Handle stream, Timing timing) {
  constexpr std::string_view kDoing = "recording an event";
  Handle context = nullptr;
  check(driver().getStreamContext(stream, &context), kDoing);
  const ContextScope scope(context);  // an event must be of its stream's context
  Handle created = nullptr;
  check(driver().createEvent(&created, timing == Timing::On ? 0 : kDisableTiming), kDoing);
  Event event(created, driver().destroyEvent);
  check(driver().recordEvent(created, stream), kDoing);
  return event;
}

void runtime::cuda::orderStreams(std::span<const Handle> leaders, std::span<const Handle> waiters) {
  for (const Handle leader : leaders) {
    const Event event = recordEvent(leader);
    for (const Handle waiter : waiters) check(driver().waitForEvent(waiter, event.get(), 0), "joining two streams");
  }
}

std::optional<StreamMark> StreamMark::place(Device device, void* stream) {
  if (runtime::isBeingCaptured(device, stream)) return std::nullopt;
  const runtime::cuda::ContextScope scope(device.index);
  StreamMark mark;
  mark.event_ = runtime::cuda::recordEvent(stream);
  return mark;
}

bool StreamMark::isReached() const {
  // In the usual mode, the question would spoil any graph that is being captured.
  const runtime::cuda::Driver& driver = runtime::cuda::driver();
  int mode = kRelaxedCapture;
  driver.exchangeCaptureMode(&mode);
  const bool isReached = driver.queryEvent(event_.get()) != kNotReady;
  driver.exchangeCaptureMode(&mode);
  return isReached;
}

}  // namespace despina
