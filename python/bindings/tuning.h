#pragma once

#include "despina/tuning.h"
#include "helpers.h"

namespace despina::python {

/// A tuning's Trials, as Python sees them.
class KernelTrials {
 public:
  KernelTrials(nb::object function, Trials::Options options);

  /// Those within whose `run` this thread is, if they are of this JITFunction. Hooks and heuristics may launch other
  /// kernels, and those are real.
  static KernelTrials* current(nb::handle function);

  /// Makes the launch a trial.
  void enrol(LaunchOptions& launch, nb::object arguments);

  void run(nb::handle launch);
  std::vector<double> time(nb::handle launch);
  void undo();
  void close();

 private:
  Trials& open() const;

  nb::object function_;
  /// Those of the latest launch, whose memory `undo` may yet write to.
  nb::object arguments_;
  std::unique_ptr<Trials> trials_;
};

/// Whether the exception that is being handled, of either language, rules out only one configuration.
bool isRuledOut();

/// Adds `Trials`, `choose` and `compile_all` to the module.
void bindTuning(nb::module_& module);

}  // namespace despina::python
