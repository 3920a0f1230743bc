#pragma once

#include <cmath>
#include <optional>

#include "despina/tuning.h"
#include "runtime/launch/executable.h"
#include "runtime/tuning/sandbox.h"
#include "runtime/tuning/timing.h"

namespace despina {

struct Trials::State {
  /// Runs one trial. The grid is not empty.
  void launch(const runtime::Executable& executable, runtime::Call& call, Grid grid, const LaunchOptions& launch);

  struct Sample {
    std::vector<double> seconds;
    /// What each call took in all, with its copies.
    double cost = 0;
  };

  Sample measure(int count, const std::function<void()>& launch, const std::function<void()>& prepare);
  /// Empties a GPU's L2 cache, which also keeps it busy while the host queues the launch.
  void flushCache();
  void startTiming();

  Options options;
  runtime::Sandbox sandbox;
  /// Where the first launch ran.
  std::optional<Device> device;
  void* stream = nullptr;
  bool isInterpreted = false;
  std::optional<runtime::SpareMemory> flushed;
  /// Set only inside `measure`, and there only once the device is known.
  std::optional<runtime::Stopwatch> stopwatch;
  bool isMeasuring = false;
  double bestSeconds = INFINITY;
};

}  // namespace despina
