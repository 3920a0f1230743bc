#pragma once

#include <deque>
#include <mutex>

#include "despina/report.h"
#include "explain/explanation.h"
#include "runtime/launch/executable.h"

namespace despina {

struct Report::State {
  /// Runs the launch, and times it. The first with its code and its grid is also explained.
  void launch(const Kernel& kernel, const runtime::Executable& executable, const runtime::Call& call, Grid grid,
              const LaunchOptions& options);

  void addCompiled(const Kernel& kernel, const std::vector<Constant>& arguments, const runtime::Job& job);

  std::mutex mutex;
  std::deque<explain::Explanation> explanations;
  /// In `explanations`, by the code's hash and the grid.
  std::map<std::string, std::map<std::array<int32_t, 3>, size_t>> positions;
};

}  // namespace despina
