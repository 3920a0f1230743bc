#include "runtime/hip/hip_runtime.h"

namespace despina::runtime::hip {
namespace {

/// HIP reports the L2 cache of one die, and an MI300X has this many.
constexpr size_t kMostDies = 8;

class HipEvent final : public Event {
 public:
  explicit HipEvent(Timing timing) {
    check(api().createEvent(&handle_, timing == Timing::On ? 0 : kDisableTiming), "making an event");
  }
  ~HipEvent() override { api().destroyEvent(handle_); }

  void record(Handle stream) const { check(api().recordEvent(handle_, stream), "recording an event"); }

  bool isReached() const override {
    int mode = kRelaxedCapture;
    api().exchangeCaptureMode(&mode);
    const Result result = api().queryEvent(handle_);
    const bool isReached = succeeded(result) || result != kNotReady;
    api().exchangeCaptureMode(&mode);
    return isReached;
  }

  double secondsSince(const Event& earlier) const override {
    float milliseconds = 0;
    check(api().getElapsedTime(&milliseconds, static_cast<const HipEvent&>(earlier).handle_, handle_),
          "timing a kernel");
    return milliseconds / 1e3;
  }

  void holdBack(void* stream) const override { check(api().waitForEvent(stream, handle_, 0), "joining two streams"); }

 private:
  Handle handle_ = nullptr;
};

class HipGpu final : public Gpu {
 public:
  explicit HipGpu(int device) : device_(device), scope_(device) {}

  std::shared_ptr<void> allocate(size_t bytes) const override {
    void* address = nullptr;
    const Result result = api().allocate(&address, bytes);
    if (result != kOutOfMemory) check(result, "allocating memory");
    if (!succeeded(result)) return nullptr;
    return {address, api().free};  // which waits for the memory's device
  }

  bool isPinned(const void* address) const override {
    PointerAttributes memory{};
    return succeeded(api().getPointerAttributes(&memory, address)) && memory.type != kUnregisteredMemory &&
           memory.devicePointer == address;
  }

  size_t cacheBytes() const override { return kMostDies * rawPropertiesOf(device_).l2CacheSize; }

  void zero(std::span<std::byte> memory, void* stream) const override {
    check(api().fill(memory.data(), 0, memory.size(), stream), "filling memory");
  }

  void copy(std::byte* to, std::span<const std::byte> from, void* stream) const override {
    check(api().copyOnDevice(to, from.data(), from.size(), stream), "copying a tensor");
  }

  void upload(std::byte* to, std::span<const std::byte> from) const override {
    check(api().copyToDevice(to, from.data(), from.size()), "writing a tensor");
    waitFor(nullptr);
  }

  void download(std::byte* to, std::span<const std::byte> from) const override {
    check(api().copyToHost(to, from.data(), from.size()), "reading a tensor");
  }

  void waitFor(void* stream) const override { check(api().synchronizeStream(stream), "waiting for the stream"); }

  void waitForAllStreams() const override { check(api().synchronizeDevice(), "waiting for the GPU"); }

  bool isCapturing(void* stream) const override {
    int status = 0;
    return !succeeded(api().isCapturing(stream, &status)) || status != 0;
  }

  std::unique_ptr<Event> record(void* stream, Timing timing) const override {
    auto event = std::make_unique<HipEvent>(timing);
    event->record(stream);
    return event;
  }

 private:
  int device_;
  DeviceScope scope_;
};

}  // namespace

std::unique_ptr<const Gpu> enter(int device) { return std::make_unique<HipGpu>(device); }

}  // namespace despina::runtime::hip
