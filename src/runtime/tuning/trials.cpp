#include <algorithm>
#include <chrono>

#include "despina/error.h"
#include "runtime/tuning/trials_state.h"

namespace despina {
namespace {

constexpr int kFirstLaunches = 3;
constexpr int kMostLaunches = 100;
/// A configuration that is this many times slower than the best after its first launches is not timed further.
constexpr double kHopeless = 1.25;
/// Writing this many times the L2 cache's size leaves nothing else in it.
constexpr size_t kFlushFactor = 5;

}  // namespace

void Trials::State::launch(const runtime::Executable& executable, runtime::Call& call, Grid grid,
                           const LaunchOptions& launch) {
  // A later trial may be captured by a timer that uses graphs.
  const bool isInGraph = runtime::isBeingCaptured(call.device(), launch.stream);
  if (isInGraph && !device) throw Error("cannot-time-now", "a CUDA graph is being captured");
  const runtime::MemoryEffects& effects = executable.memoryEffects();
  if (!options.callerRestores && runtime::Sandbox::leaks(call, effects)) {
    throw Error("cannot-time", "it would change memory whose size is unknown, and no hook puts that back");
  }
  if (!device) {
    device = call.device();
    stream = launch.stream;
    isInterpreted = launch.compile.interprets || launch.compile.checks;
  }

  const bool showsResults = options.showsResults && !isInGraph;
  if (stopwatch) stopwatch->stop();
  const bool hasCopied = sandbox.enclose(call, effects, launch.stream, showsResults);
  if (isMeasuring && (hasCopied || !stopwatch)) flushCache();
  if (isMeasuring) startTiming();
  try {
    executable.run(call, grid, launch);
  } catch (...) {
    sandbox.restore();
    throw;
  }
  if (showsResults || !sandbox.hasSaved()) return;
  if (stopwatch) stopwatch->stop();
  sandbox.restore();
  if (stopwatch) stopwatch->start();
}

void Trials::State::flushCache() {
  if (!device || !device->isGpu()) return;
  const auto gpu = runtime::Gpu::enter(*device);
  if (!flushed) flushed.emplace(*device, kFlushFactor * gpu->cacheBytes());
  if (flushed->size() > 0) gpu->zero({flushed->data(), flushed->size()}, stream);
}

void Trials::State::startTiming() {
  if (!stopwatch) stopwatch.emplace(device.value_or(Device::cpu()), stream);
  stopwatch->start();
}

Trials::State::Sample Trials::State::measure(int count, const std::function<void()>& launch,
                                             const std::function<void()>& prepare) {
  const auto end = [](State* state) {
    state->isMeasuring = false;
    state->stopwatch.reset();
  };
  const std::unique_ptr<State, decltype(end)> measuring(this, end);
  isMeasuring = true;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    sandbox.restore();
    if (prepare) prepare();
    flushCache();
    if (device) startTiming();
    launch();
    if (!stopwatch) return {.seconds = {0}};  // the grid is empty
    stopwatch->stop();
    stopwatch->endLap();
  }
  Sample sample{stopwatch->takeLaps()};
  sample.cost = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
  return sample;
}

Trials::Trials(Options options) : state_(new State{options}) {}

Trials::~Trials() {
  try {
    undo();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, as the launch has reported
  }
}

void Trials::undo() { state_->sandbox.restore(); }

std::vector<double> Trials::time(const std::function<void()>& launch, const std::function<void()>& prepare) {
  State& state = *state_;
  const double budget = state.options.budgetSeconds;
  State::Sample sample = state.measure(1, launch, prepare);
  if (state.isInterpreted || !state.device) return sample.seconds;
  // The first launch found nothing in the caches, and counts only if it is too slow to repeat.
  if (sample.seconds[0] < budget + (2 * state.bestSeconds)) {
    sample = state.measure(sample.cost < budget ? kFirstLaunches : 1, launch, prepare);
  }
  std::vector<double> seconds = std::move(sample.seconds);
  const auto more = static_cast<int>(std::min<double>(budget / sample.cost, kMostLaunches));
  if (more > 0 && std::ranges::min(seconds) < kHopeless * state.bestSeconds) {
    std::ranges::copy(state.measure(more, launch, prepare).seconds, std::back_inserter(seconds));
  }
  std::ranges::sort(seconds);
  state.bestSeconds = std::min(state.bestSeconds, seconds[seconds.size() / 2]);
  return seconds;
}

}  // namespace despina
