#pragma once

#include <functional>
#include <string_view>
#include <utility>

namespace despina::ir {

/// Runs passes on one function, or on something that holds functions: `run("hoist", hoistInvariants)`.
template <typename Unit>
class PassRunner {
 public:
  /// Told of each pass once it has run. Dumping, timing and verifying all hang off this.
  using Observer = std::function<void(std::string_view pass, const Unit&)>;

  PassRunner(Unit& unit, Observer observe) : unit_(unit), observe_(std::move(observe)) {}

  template <typename Pass, typename... Arguments>
  void operator()(std::string_view name, Pass pass, const Arguments&... arguments) const {
    pass(unit_, arguments...);
    if (observe_) observe_(name, unit_);
  }

 private:
  Unit& unit_;
  Observer observe_;
};

}  // namespace despina::ir
