#include "runtime/cuda/cuda_driver.h"

namespace despina::runtime::cuda {
namespace {

// From CUresult.
constexpr Result kOutOfMemory = 2;
constexpr Result kNotReady = 600;

constexpr int kL2CacheBytes = 38;       // a CUdevice_attribute
constexpr int kDevicePointer = 3;       // a CUpointer_attribute
constexpr unsigned kDisableTiming = 2;  // a CUevent_flags
constexpr int kRelaxedCapture = 2;      // a CUstreamCaptureMode

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(Timing timing) {
    check(driver().createEvent(&handle_, timing == Timing::On ? 0 : kDisableTiming), "making an event");
  }
  ~CudaEvent() override { driver().destroyEvent(handle_); }

  void record(Handle stream) const { check(driver().recordEvent(handle_, stream), "recording an event"); }

  bool isReached() const override {
    int mode = kRelaxedCapture;
    driver().exchangeCaptureMode(&mode);
    const bool isReached = driver().queryEvent(handle_) != kNotReady;
    driver().exchangeCaptureMode(&mode);
    return isReached;
  }

  double secondsSince(const Event& earlier) const override {
    float milliseconds = 0;
    check(driver().getElapsedTime(&milliseconds, static_cast<const CudaEvent&>(earlier).handle_, handle_),
          "timing a kernel");
    return milliseconds / 1e3;
  }

  void holdBack(void* stream) const override {
    check(driver().waitForEvent(stream, handle_, 0), "joining two streams");
  }

 private:
  Handle handle_ = nullptr;
};

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int device) : device_(device), scope_(device) {}

  std::shared_ptr<void> allocate(size_t bytes) const override {
    void* address = nullptr;
    const Result result = driver().allocate(&address, bytes);
    if (result == kOutOfMemory) return nullptr;
    check(result, "allocating memory");
    return {address, [device = device_](void* allocated) {
              const ContextScope scope(device);
              driver().synchronizeContext();
              driver().free(allocated);
            }};
  }

  bool isPinned(const void* address) const override {
    const void* onDevice = nullptr;
    return driver().getPointerAttribute(static_cast<void*>(&onDevice), kDevicePointer, address) == 0 &&
           onDevice == address;
  }

  size_t cacheBytes() const override {
    int bytes = 0;
    check(driver().getDeviceAttribute(&bytes, kL2CacheBytes, device_), "asking for the size of the L2 cache");
    return bytes;
  }

  void zero(std::span<std::byte> memory, void* stream) const override {
    check(driver().fill(memory.data(), 0, memory.size(), stream), "filling memory");
  }

  void copy(std::byte* to, std::span<const std::byte> from, void* stream) const override {
    check(driver().copyOnDevice(to, from.data(), from.size(), stream), "copying a tensor");
  }

  void upload(std::byte* to, std::span<const std::byte> from) const override {
    // This returns once the driver has taken the bytes, which it then sends on the default stream.
    check(driver().copyToDevice(to, from.data(), from.size()), "writing a tensor");
    waitFor(nullptr);
  }

  void download(std::byte* to, std::span<const std::byte> from) const override {
    check(driver().copyToHost(to, from.data(), from.size()), "reading a tensor");
  }

  void waitFor(void* stream) const override { check(driver().synchronizeStream(stream), "waiting for the stream"); }

  void waitForAllStreams() const override { check(driver().synchronizeContext(), "waiting for the GPU"); }

  bool isCapturing(void* stream) const override {
    int status = 0;
    return driver().isCapturing(stream, &status) != 0 || status != 0;
  }

  std::unique_ptr<Event> record(void* stream, Timing timing) const override {
    Handle context = nullptr;
    check(driver().getStreamContext(stream, &context), "recording an event");
    const ContextScope scope(context);  // an event must be of its stream's context
    auto event = std::make_unique<CudaEvent>(timing);
    event->record(stream);
    return event;
  }

 private:
  int device_;
  ContextScope scope_;
};

}  // namespace

std::unique_ptr<const Gpu> enter(int device) { return std::make_unique<CudaGpu>(device); }

}  // namespace despina::runtime::cuda
