#pragma once

#include <cstdint>
#include <string_view>

#include "despina/device.h"
#include "despina/export.h"

namespace despina {

/// The card that stands for an architecture, when `CompileOptions::emulates` names it.
struct GpuModel {
  DeviceProperties properties;
  int64_t memoryBytes = 0;
  int cacheBytes = 0;  ///< of the L2 cache
};

/// From a name such as "sm_90". Throws Error for one that names no GPU.
DESPINA_API GpuModel gpuModel(std::string_view name);

}  // namespace despina
