#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "ir/function.h"

namespace despina::ir {

/// Told of each pass once it has run. Dumping, timing and verifying all hang off this.
using PassObserver = std::function<void(std::string_view pass, const Function&)>;

/// Runs passes on one function: `run("hoist", hoistInvariants)`.
class PassRunner {
 public:
  PassRunner(Function& fn, PassObserver observe) : fn_(fn), observe_(std::move(observe)) {}

  template <typename Pass, typename... Arguments>
  void operator()(std::string_view name, Pass pass, const Arguments&... arguments) const {
    pass(fn_, arguments...);
    if (observe_) observe_(name, fn_);
  }

 private:
  Function& fn_;
  PassObserver observe_;
};

}  // namespace despina::ir
