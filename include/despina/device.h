#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "despina/export.h"

namespace despina {

/// Where memory lives and kernels run.
struct Device {
  enum class Kind : uint8_t { Cpu, Cuda };

  Kind kind = Kind::Cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::Cuda, index}; }

  bool isCuda() const { return kind == Kind::Cuda; }
  bool operator==(const Device&) const = default;
};

struct DeviceProperties {
  std::string name;
  int architecture = 0;     ///< the compute capability times ten, or 0 for the CPU
  int multiprocessors = 0;  ///< for the CPU, the threads that a launch may use
  int sharedBytesPerBlock = 0;
  int registersPerBlock = 0;
  int clockKilohertz = 0;
  int memoryClockKilohertz = 0;
  int memoryBusBits = 0;
};

/// "cpu", "cuda:0"
DESPINA_API std::string toString(Device device);

/// 0 when there is no driver.
DESPINA_API int cudaDeviceCount();

/// The GPU that holds this memory, or for which it is pinned. Nothing if the driver does not know the address.
DESPINA_API std::optional<Device> gpuOf(const void* address);

/// Throws Error if there is no such device.
DESPINA_API DeviceProperties propertiesOf(Device device);

}  // namespace despina
