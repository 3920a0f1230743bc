// Memory and CUDA graphs, on the CPU or on the first GPU. NVIDIA's driver is opened only for the latter.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "gpt2_kernels.h"

/// What it allocates lasts as long as the process. Throws std::runtime_error.
class Device {
 public:
  explicit Device(bool isGpu);

  /// Where kernels go now.
  despina_device place() const { return isGpu_ ? despina_cuda(0, stream_) : despina_cpu(); }

  template <typename T>
  std::span<T> allocate(size_t count) {
    return {static_cast<T*>(allocateBytes(count * sizeof(T))), count};
  }

  template <typename T>
  std::span<T> write(std::span<T> to, const std::vector<T>& from) {
    copy(to.data(), from.data(), from.size() * sizeof(T), true);
    return to;
  }

  /// Waits for the kernels that have been launched.
  template <typename T>
  T read(const T* from) {
    T value{};
    copy(&value, from, sizeof value, false);
    return value;
  }

  /// Gives a function that repeats what `launch` launches, as one CUDA graph.
  std::function<void()> record(const std::function<void()>& launch);

 private:
  void* allocateBytes(size_t size);
  void copy(void* to, const void* from, size_t size, bool isToDevice);

  bool isGpu_;
  void* stream_ = nullptr;
};
