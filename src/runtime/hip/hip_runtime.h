#pragma once

#include <optional>
#include <string_view>

#include "despina/device.h"
#include "runtime/gpu.h"
#include "runtime/hip/hip_api.h"

/// AMD's HIP runtime, opened when it is first needed.
namespace despina::runtime::hip {

inline constexpr const char* kRuntimeSetting = "DESPINA_HIP_RUNTIME";

/// The library that the setting names, or else the libamdhip64 that the process has loaded, PyTorch's or the system's.
/// Throws Error if it cannot be used.
const Api& api();

/// Whether a call succeeded. HIP also keeps a failure for the thread, where PyTorch would take it for its own; this
/// removes it.
bool succeeded(Result result);

/// Throws Error unless the call succeeded. `doing` finishes the phrase "HIP failed while ...".
void check(Result result, std::string_view doing);

Properties rawPropertiesOf(int device);
DeviceProperties propertiesOf(int device);

/// The GPU that holds this memory, or for which it is pinned.
std::optional<Device> ownerOf(const void* address);

std::unique_ptr<const Gpu> enter(int device);

/// Makes a device current on this thread while it lives, and leaves the thread as it found it.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int device_;
  int found_ = 0;
};

}  // namespace despina::runtime::hip
