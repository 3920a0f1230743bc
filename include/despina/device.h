#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "despina/export.h"

namespace despina {

/// Where memory lives and kernels run.
struct Device {
  /// NVIDIA's GPUs are CUDA's, and AMD's are HIP's.
  enum class Kind : uint8_t { Cpu, Cuda, Hip };

  Kind kind = Kind::Cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::Cuda, index}; }
  static constexpr Device hip(int index = 0) { return {Kind::Hip, index}; }

  bool isGpu() const { return kind != Kind::Cpu; }
  bool isCuda() const { return kind == Kind::Cuda; }
  bool isHip() const { return kind == Kind::Hip; }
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
  int warpSize = 1;
  int threadsPerMultiprocessor = 0;
  /// Of a GPU: "sm_90", or "gfx942:sramecc+:xnack-" with the features that HIP reports.
  std::string architectureName;

  /// The same without the features, as `Kernel::emit` takes it.
  std::string target() const { return architectureName.substr(0, architectureName.find(':')); }
};

/// "cpu", "cuda:0", "hip:0"
DESPINA_API std::string toString(Device device);

/// 0 when there is no driver.
DESPINA_API int cudaDeviceCount();
DESPINA_API int hipDeviceCount();

/// The GPU that holds this memory, or for which it is pinned. Nothing if the driver does not know the address. On a
/// machine with both vendors' GPUs, only NVIDIA's are asked.
DESPINA_API std::optional<Device> gpuOf(const void* address);

/// Throws Error if there is no such device.
DESPINA_API DeviceProperties propertiesOf(Device device);

}  // namespace despina
