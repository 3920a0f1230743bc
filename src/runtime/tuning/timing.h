#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "despina/device.h"
#include "runtime/gpu.h"

namespace despina::runtime {

/// Times laps of work on a device. A GPU's are queued back to back, so that it does not wait for each launch.
class Stopwatch {
 public:
  Stopwatch(Device device, void* stream) : device_(device), stream_(stream) {}

  /// Only what lies between a `start` and a `stop` counts. A lap may have several such stretches.
  void start() { mark(); }
  void stop() { mark(); }
  void endLap() { lapEnds_.push_back(marks_.size()); }

  /// The seconds of each lap since the last call. On a GPU it waits for the stream.
  std::vector<double> takeLaps();

 private:
  struct Mark {
    std::chrono::steady_clock::time_point time;
    std::unique_ptr<Event> event;
  };

  void mark();
  double secondsBetween(const Mark& first, const Mark& second) const;

  Device device_;
  void* stream_;
  std::vector<Mark> marks_;
  std::vector<size_t> lapEnds_;
};

/// The shortest of `count` runs, in seconds.
double shortestTime(Device device, void* stream, int count, const std::function<void()>& run);

}  // namespace despina::runtime
