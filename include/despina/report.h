#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "despina/kernel.h"

namespace despina {

/// Explains kernels line by line: what each access and product became, and which fast paths were missed and why.
///
/// A launch whose options name a report is timed too, and traced to find its work and which program touches what. It
/// runs once, as ever, but is waited for. Any number of threads may use one report.
class DESPINA_API Report {
 public:
  Report();
  ~Report();

  /// Explains a kernel without running it. The arguments are those of `Kernel::emit`.
  void add(const Kernel& kernel, std::string_view signature, std::string_view target,
           const CompileOptions& options = {});

  /// For a terminal. The wording may change.
  std::string text() const;
  /// One page, which needs nothing else and runs no script.
  std::string html() const;

 private:
  friend class Kernel;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace despina
