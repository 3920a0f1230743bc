#pragma once

#include "despina/kernel.h"
#include "invocation.h"

// What `python -m despina --export` needs: to see each launch with its decorators, and despina/c_source.h.

namespace despina::python {

/// Null unless launches are being recorded. See `record_launches` in _native.pyi.
extern nb::handle launchRecorder;

/// Tells the recorder that this thread's launches pass through a decorator, with a tuner's configuration or None.
class DecoratorScope {
 public:
  DecoratorScope(nb::handle decorator, nb::handle config) {
    if (launchRecorder) enter(decorator, config);
  }
  ~DecoratorScope() {
    if (isEntered_) leave();
  }
  DecoratorScope(const DecoratorScope&) = delete;
  DecoratorScope& operator=(const DecoratorScope&) = delete;

 private:
  void enter(nb::handle decorator, nb::handle config);
  static void leave();

  bool isEntered_ = false;
};

/// Gives what is to be called after the launch, or None.
nb::object recordLaunch(nb::handle compiled, const nb::dict& arguments, const Invocation& invocation, Grid grid,
                        const LaunchOptions& options);

void bindExporting(nb::module_& module);

}  // namespace despina::python
