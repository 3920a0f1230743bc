#pragma once

#include <optional>
#include <string>

namespace despina::cpu {

/// How many processors' worth of time, rounded up, the control groups allow this process, as `docker run --cpus` sets
/// it. /proc and /sys are looked for in `root`.
std::optional<int> processorQuota(const std::string& root = "");

}  // namespace despina::cpu
