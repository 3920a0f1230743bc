#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "despina/export.h"
#include "despina/kernel.h"

namespace despina {

/// A compile-time value that owns its contents.
class DESPINA_API ConfigValue {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a configuration lists its values in braces
  template <std::integral T = int>
  ConfigValue(T number = 0) {
    if constexpr (std::is_same_v<T, bool>) {
      constant_.value = number;
    } else if (std::in_range<int64_t>(+number)) {
      constant_.value = static_cast<int64_t>(number);
    } else {
      constant_.value = LargeInteger{std::to_string(number)};
    }
  }
  ConfigValue(double number) : constant_{number} {}
  ConfigValue(std::nullptr_t) {}
  ConfigValue(const char* text) : constant_{std::string(text)} {}
  ConfigValue(std::string text) : constant_{std::move(text)} {}
  ConfigValue(DType type) : constant_{KernelType{type}} {}
  /// Anything else, such as a tuple.
  ConfigValue(Constant constant) : constant_(std::move(constant)) {}

  /// For working out grids. Throws Error unless it is an integer or a bool.
  operator int64_t() const;
  // NOLINTEND(google-explicit-constructor)

  const Constant& constant() const { return constant_; }

 private:
  Constant constant_;
};

/// One choice of constexpr arguments and options.
struct Config {
  std::map<std::string, ConfigValue, std::less<>> constants;
  int numWarps = 4;
  int numStages = 3;
  int maxRegisters = 0;  ///< 0 keeps the launch's own
};

/// A kernel that launches with the fastest of its configurations. Any number of threads may use one at once.
class DESPINA_API Autotuner {
 public:
  using GridFunction = std::function<Grid(const Config&)>;

  /// The configurations are compiled in parallel and timed whenever the device, the arguments' types, or the values of
  /// the parameters named in `key` are new. Winners are remembered in the disk cache.
  Autotuner(Kernel kernel, std::vector<Config> configs, const std::vector<std::string>& key);

  /// Timing leaves no trace in arguments whose size is known. A kernel that changes its own input behind a bare pointer
  /// is timed only if there is a `reset`, which is called before each timed launch and once more before the real one.
  /// Gives the configuration that was used.
  const Config& launch(const GridFunction& grid, std::span<const Argument> arguments, const LaunchOptions& options = {},
                       const std::function<void()>& reset = {}) const;
  const Config& launch(const GridFunction& grid, std::initializer_list<Argument> arguments,
                       const LaunchOptions& options = {}, const std::function<void()>& reset = {}) const {
    return launch(grid, std::span(arguments), options, reset);
  }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace despina
