#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpu/target.h"
#include "ir/function.h"

namespace despina::tests {

/// One way to run a single program of a function: natively, or on a GPU's simulator.
struct Target {
  std::string name;
  /// Nothing for a CPU.
  std::optional<gpu::Vendor> vendor;
  /// `memory` is all that the program may touch.
  std::function<void(const ir::Function&, std::span<const uint64_t> arguments, std::span<uint64_t> memory)> run;
};

std::vector<Target> allTargets();

inline uint64_t addressOf(const void* data) { return reinterpret_cast<uint64_t>(data); }

}  // namespace despina::tests
