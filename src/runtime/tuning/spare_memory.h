#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "despina/device.h"

namespace despina::runtime {

/// Uninitialised memory of our own, on a GPU or on the host.
class SpareMemory {
 public:
  SpareMemory() = default;
  /// Empty if the device has no room.
  SpareMemory(Device device, size_t bytes);

  size_t size() const { return size_; }
  Device device() const { return device_; }
  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }

 private:
  Device device_;
  std::shared_ptr<void> memory_;
  size_t size_ = 0;
};

/// Copies in the order of `stream`. A copy between a GPU and the host is waited for.
void copyMemory(Device toDevice, const std::byte* to, Device fromDevice, std::span<const std::byte> from, void* stream);

}  // namespace despina::runtime
