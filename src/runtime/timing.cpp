#include "runtime/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <memory>
#include <vector>

#include "runtime/cuda_driver.h"

namespace despina::runtime {
namespace {

double timeOnCpu(int count, const std::function<void()>& reset, const std::function<void()>& run) {
  double best = INFINITY;
  for (int i = 0; i < count; ++i) {
    if (reset) reset();
    const auto start = std::chrono::steady_clock::now();
    run();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

/// The runs are queued back to back, so that the GPU does not wait for each launch.
double timeOnGpu(int gpu, void* stream, int count, const std::function<void()>& reset,
                 const std::function<void()>& run) {
  const cuda::Driver& driver = cuda::driver();
  const cuda::ContextScope context(gpu);
  std::vector<std::unique_ptr<void, cuda::Result (*)(cuda::Handle)>> events;
  const auto record = [&] {
    cuda::Handle event = nullptr;
    cuda::check(driver.createEvent(&event, 0), "timing a kernel");
    events.emplace_back(event, driver.destroyEvent);
    cuda::check(driver.recordEvent(event, stream), "timing a kernel");
  };
  for (int i = 0; i < count; ++i) {
    if (reset) reset();
    record();
    run();
    record();
  }
  cuda::check(driver.synchronizeStream(stream), "timing a kernel");
  double best = INFINITY;
  for (size_t i = 0; i < events.size(); i += 2) {
    float milliseconds = 0;
    cuda::check(driver.getElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()), "timing a kernel");
    best = std::min(best, milliseconds / 1e3);
  }
  return best;
}

}  // namespace

double shortestTime(Device device, void* stream, int count, const std::function<void()>& reset,
                    const std::function<void()>& run) {
  return device.isCuda() ? timeOnGpu(device.index, stream, count, reset, run) : timeOnCpu(count, reset, run);
}

}  // namespace despina::runtime
