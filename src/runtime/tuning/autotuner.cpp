#include "despina/autotuner.h"

#include <algorithm>
#include <memory_resource>
#include <mutex>

#include "despina/error.h"
#include "despina/tuning.h"
#include "runtime/launch/call.h"
#include "support/fork.h"
#include "support/format.h"

namespace despina {
namespace {

/// A launch's arguments and options under one configuration.
class Configured {
 public:
  Configured(std::span<const Argument> given, const LaunchOptions& base, const Config& config) : options(base) {
    arguments.reserve(given.size() + config.constants.size());
    arguments.assign(given.begin(), given.end());
    for (const auto& [name, value] : config.constants)
      arguments.emplace_back(name, runtime::argumentFrom(value.constant()));
    options.compile.numWarps = config.numWarps;
    options.compile.numStages = config.numStages;
    if (config.maxRegisters != 0) options.compile.maxRegisters = config.maxRegisters;
  }

 private:
  std::byte storage_[1 << 13];
  std::pmr::monotonic_buffer_resource arena_{storage_, sizeof storage_};

 public:
  std::pmr::vector<Argument> arguments{&arena_};
  LaunchOptions options;
};

}  // namespace

ConfigValue::operator int64_t() const {
  if (const auto* integer = std::get_if<int64_t>(&constant_.value)) return *integer;
  if (const auto* flag = std::get_if<bool>(&constant_.value)) return *flag ? 1 : 0;
  throw Error("bad-argument", format("the configuration's value {} is not an int64_t", toString(constant_)));
}

struct Autotuner::State {
  struct Request {
    const GridFunction& grid;
    std::span<const Argument> arguments;
    const LaunchOptions& options;
    const std::function<void()>& reset;
    Device device;
    uint64_t key;
  };

  /// `failed` is a winner that has just been ruled out.
  size_t winnerFor(const Request& request, std::optional<size_t> failed);
  Choice tune(const Request& request, bool ignoresRecord) const;
  std::string recordOf(const Request& request) const;
  const Config& launch(const Request& request, size_t index) const;

  Kernel kernel;
  std::vector<Config> configs;
  std::vector<size_t> keyPositions;
  ForkSafeMutex tuning;  ///< threads that miss together tune once
  ForkSafeMutex mutex;
  std::map<uint64_t, size_t> winners;
};

size_t Autotuner::State::winnerFor(const Request& request, std::optional<size_t> failed) {
  const auto known = [&]() -> std::optional<size_t> {
    const std::lock_guard lock(mutex);
    const auto found = winners.find(request.key);
    return found == winners.end() || found->second == failed ? std::nullopt : std::optional(found->second);
  };
  if (const std::optional<size_t> winner = known()) return *winner;
  const std::lock_guard alone(tuning);
  if (const std::optional<size_t> winner = known()) return *winner;
  const Choice choice = tune(request, failed.has_value());
  if (choice.basis == Choice::Basis::Timed && request.reset) request.reset();
  const std::lock_guard lock(mutex);
  const ForkDelay delay;
  if (choice.basis != Choice::Basis::Provisional) winners[request.key] = choice.index;
  return choice.index;
}

Choice Autotuner::State::tune(const Request& request, bool ignoresRecord) const {
  Trials trials({.callerRestores = request.reset != nullptr});
  const auto compile = [&](size_t index) {
    Configured call(request.arguments, request.options, configs[index]);
    call.options.caller = nullptr;  // it belongs to the thread that launches
    kernel.launch({0}, call.arguments, call.options);
  };
  const auto measure = [&](size_t index) {
    Configured call(request.arguments, request.options, configs[index]);
    call.options.trials = &trials;
    const Grid grid = request.grid(configs[index]);
    const std::vector<double> seconds =
        trials.time([&] { kernel.launch(grid, call.arguments, call.options); }, request.reset);
    return seconds[seconds.size() / 2];
  };
  return choose({.kernel = kernel.name(),
                 .count = configs.size(),
                 .device = request.device,
                 .compile = compile,
                 .measure = measure,
                 .record = recordOf(request),
                 .ignoresRecord = ignoresRecord,
                 .isTimed = !runtime::isEmulated(request.device, request.options.compile),
                 .caller = request.options.caller});
}

std::string Autotuner::State::recordOf(const Request& request) const {
  const CompileOptions& options = request.options.compile;
  if (options.interprets || options.checks) return {};
  std::string record = format("{} {} {}", kernel.sourceText(), request.key, options.architecture);
  for (const Config& config : configs) {
    record += format("\n{} {} {}", config.numWarps, config.numStages, config.maxRegisters);
    for (const auto& [name, value] : config.constants) record += format(" {}={}", name, toString(value.constant()));
  }
  return record;
}

const Config& Autotuner::State::launch(const Request& request, size_t index) const {
  const Configured call(request.arguments, request.options, configs[index]);
  kernel.launch(request.grid(configs[index]), call.arguments, call.options);
  return configs[index];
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
  const State::Request request{grid, arguments, options, reset, call.device(), call.tuningKey(state.keyPositions)};
  if (state.configs.size() == 1) return state.launch(request, 0);
  const size_t winner = state.winnerFor(request, std::nullopt);
  try {
    return state.launch(request, winner);
  } catch (const Error& error) {
    if (!rulesOutConfig(error)) throw;  // by an argument that is not in the key
  }
  return state.launch(request, state.winnerFor(request, winner));
}

}  // namespace despina
