#include "runtime/tuning/timing.h"

#include <algorithm>
#include <utility>

namespace despina::runtime {

void Stopwatch::mark() {
  Mark& added = marks_.emplace_back();
  added.time = std::chrono::steady_clock::now();
  if (device_.isGpu()) added.event = Gpu::enter(device_)->record(stream_, Timing::On);
}

double Stopwatch::secondsBetween(const Mark& first, const Mark& second) const {
  if (!device_.isGpu()) return std::chrono::duration<double>(second.time - first.time).count();
  return second.event->secondsSince(*first.event);
}

std::vector<double> Stopwatch::takeLaps() {
  const auto gpu = Gpu::enter(device_);
  if (gpu) gpu->waitFor(stream_);
  const std::vector<Mark> marks = std::exchange(marks_, {});
  std::vector<double> laps;
  size_t next = 0;
  for (const size_t end : std::exchange(lapEnds_, {})) {
    double& seconds = laps.emplace_back();
    for (; next < end; next += 2) seconds += secondsBetween(marks[next], marks[next + 1]);
  }
  return laps;
}

double shortestTime(Device device, void* stream, int count, const std::function<void()>& run) {
  Stopwatch stopwatch(device, stream);
  for (int i = 0; i < count; ++i) {
    stopwatch.start();
    run();
    stopwatch.stop();
    stopwatch.endLap();
  }
  return std::ranges::min(stopwatch.takeLaps());
}

}  // namespace despina::runtime
