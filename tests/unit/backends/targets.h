#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/function.h"

namespace despina::tests {

/// One way to run a single program of a function: natively, or as PTX on the simulator.
struct Target {
  std::string name;
  bool isGpu = false;
  /// `memory` is all that the program may touch.
  std::function<void(const ir::Function&, std::span<const uint64_t> arguments, std::span<uint64_t> memory)> run;
};

std::vector<Target> allTargets();

inline uint64_t addressOf(const void* data) { return reinterpret_cast<uint64_t>(data); }

}  // namespace despina::tests
