#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace despina::runtime {

struct ProcessResult {
  /// Its standard output and error, together.
  std::string output;
  /// As `waitpid` gives it. Nothing if the time ran out, in which case the process was killed.
  std::optional<int> status;
};

/// Runs `command[0]`, which is a path, with no input. Throws std::system_error if it cannot be started.
ProcessResult runProcess(std::vector<std::string> command, std::optional<std::chrono::milliseconds> limit = {});

}  // namespace despina::runtime
