#include "despina/autotuner.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory_resource>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "despina/cache.h"
#include "despina/error.h"
#include "runtime/call.h"
#include "runtime/timing.h"
#include "support/format.h"

namespace despina {
namespace {

constexpr double kBudgetSeconds = 0.02;
constexpr int kMostLaunches = 100;
constexpr int kFirstLook = 3;
/// A configuration that is this many times slower than the best at first look is not timed further.
constexpr double kHopeless = 1.25;

/// A launch's arguments and options under one configuration.
class Configured {
 public:
  Configured(std::span<const Argument> given, const LaunchOptions& base, const Config& config) : options(base) {
    arguments.reserve(given.size() + config.constants.size());
    arguments.assign(given.begin(), given.end());
    for (const auto& [name, value] : config.constants) arguments.emplace_back(name, value);
    options.compile.numWarps = config.numWarps;
    options.compile.numStages = config.numStages;
  }

 private:
  std::byte storage_[1 << 13];
  std::pmr::monotonic_buffer_resource arena_{storage_, sizeof storage_};

 public:
  std::pmr::vector<Argument> arguments{&arena_};
  LaunchOptions options;
};

/// Whether the failure belongs to one configuration, so that others may still do.
bool rulesOutOneConfig(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.diagnostic().name == "out-of-resources" || error.diagnostic().name == "static-assert";
  }
}

}  // namespace

struct Autotuner::State {
  struct Request {
    const GridFunction& grid;
    std::span<const Argument> arguments;
    const LaunchOptions& options;
    const std::function<void()>& reset;
  };

  std::vector<std::exception_ptr> compileAll(const Request& request) const;
  size_t timeAll(const Request& request, Device device) const;
  size_t recallOrTime(const Request& request, Device device, uint64_t key) const;

  Kernel kernel;
  std::vector<Config> configs;
  std::vector<size_t> keyPositions;
  std::shared_mutex mutex;
  std::map<uint64_t, size_t> winners;
};

std::vector<std::exception_ptr> Autotuner::State::compileAll(const Request& request) const {
  std::vector<std::exception_ptr> failures(configs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < configs.size(); i = next++) {
      try {
        const Configured call(request.arguments, request.options, configs[i]);
        kernel.launch({0}, call.arguments, call.options);
      } catch (...) {
        failures[i] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> threads(std::min<size_t>(configs.size(), propertiesOf(Device::cpu()).multiprocessors));
    for (std::jthread& thread : threads) thread = std::jthread(work);
  }
  return failures;
}

size_t Autotuner::State::timeAll(const Request& request, Device device) const {
  const std::vector<std::exception_ptr> failures = compileAll(request);
  for (const std::exception_ptr& failure : failures) {
    if (failure && !rulesOutOneConfig(failure)) std::rethrow_exception(failure);
  }
  double best = INFINITY;
  size_t winner = 0;
  for (size_t i = 0; i < configs.size(); ++i) {
    if (failures[i]) continue;
    Configured call(request.arguments, request.options, configs[i]);
    call.options.report = nullptr;
    const auto run = [&, grid = request.grid(configs[i])] { kernel.launch(grid, call.arguments, call.options); };
    const auto time = [&](int count) {
      return runtime::shortestTime(device, call.options.stream, count, request.reset, run);
    };
    double seconds = time(kFirstLook);
    if (seconds < kHopeless * best)
      seconds = std::min(seconds, time(static_cast<int>(std::min<double>(kBudgetSeconds / seconds, kMostLaunches))));
    if (seconds < best) winner = i;
    best = std::min(best, seconds);
  }
  if (request.reset) request.reset();
  return winner;
}

size_t Autotuner::State::recallOrTime(const Request& request, Device device, uint64_t key) const {
  const DeviceProperties properties = propertiesOf(device);
  std::string record =
      format("winner {} {} {} {}", kernel.sourceText(), properties.name, properties.multiprocessors, key);
  for (const Config& config : configs) {
    record += format("\n{} {}", config.numWarps, config.numStages);
    for (const auto& [name, value] : config.constants) record += format(" {}={}", name, value);
  }
  if (const std::optional<std::string> stored = cache::load(record)) return std::stoul(*stored);
  const size_t winner = timeAll(request, device);
  cache::store(record, std::to_string(winner));
  return winner;
}

Autotuner::Autotuner(Kernel kernel, std::vector<Config> configs, const std::vector<std::string>& key)
    : state_(new State{std::move(kernel), std::move(configs)}) {
  if (state_->configs.empty()) state_->configs.emplace_back();
  const std::vector<Parameter>& parameters = state_->kernel.parameters();
  for (const std::string& name : key) {
    const auto found =
        std::find_if(parameters.begin(), parameters.end(), [&](const Parameter& p) { return p.name == name; });
    if (found == parameters.end()) {
      throw Error("bad-argument", format("{}() has no parameter '{}' to tune by", state_->kernel.name(), name));
    }
    state_->keyPositions.push_back(found - parameters.begin());
  }
}

const Config& Autotuner::launch(const GridFunction& grid, std::span<const Argument> arguments,
                                const LaunchOptions& options, const std::function<void()>& reset) const {
  State& state = *state_;
  const Configured first(arguments, options, state.configs[0]);
  const runtime::Call call(state.kernel.name(), state.kernel.parameters(), first.arguments, first.options);
  const uint64_t key = call.tuningKey(state.keyPositions);
  const auto findWinner = [&]() -> size_t {
    if (state.configs.size() == 1) return 0;
    if (const std::shared_lock lock(state.mutex); state.winners.contains(key)) return state.winners.at(key);
    const std::unique_lock lock(state.mutex);
    if (!state.winners.contains(key))
      state.winners.emplace(key, state.recallOrTime({grid, arguments, options, reset}, call.device(), key));
    return state.winners.at(key);
  };
  const Config& config = state.configs[findWinner()];
  const Configured chosen(arguments, options, config);
  state.kernel.launch(grid(config), chosen.arguments, chosen.options);
  return config;
}

}  // namespace despina
