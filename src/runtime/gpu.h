#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "despina/device.h"

// What tuning, reports and the evaluator need of a GPU, whoever made it. Kernels are launched by each vendor's own
// Executable.

namespace despina::runtime {

/// A point in a stream's work.
class Event {
 public:
  Event() = default;
  virtual ~Event() = default;
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  /// Does not wait, and spoils no graph that is being captured.
  virtual bool isReached() const = 0;
  /// Both must be timed, reached, and of one GPU.
  virtual double secondsSince(const Event& earlier) const = 0;
  /// Makes the stream's later work follow this.
  virtual void holdBack(void* stream) const = 0;
};

enum class Timing : uint8_t { Off, On };

/// A GPU that is this thread's current one while the object lives. A failure of the driver is thrown as Error.
class Gpu {
 public:
  /// Null for the CPU.
  static std::unique_ptr<const Gpu> enter(Device device);

  Gpu() = default;
  virtual ~Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  /// Null if there is no room. Letting go of it waits for the GPU's work.
  virtual std::shared_ptr<void> allocate(size_t bytes) const = 0;
  /// Whether kernels can reach this host memory at the same address.
  virtual bool isPinned(const void* address) const = 0;
  /// Of the L2 cache.
  virtual size_t cacheBytes() const = 0;

  /// These two run in the stream's order.
  virtual void zero(std::span<std::byte> memory, void* stream) const = 0;
  virtual void copy(std::byte* to, std::span<const std::byte> from, void* stream) const = 0;
  /// These two have ended when they return.
  virtual void upload(std::byte* to, std::span<const std::byte> from) const = 0;
  virtual void download(std::byte* to, std::span<const std::byte> from) const = 0;

  virtual void waitFor(void* stream) const = 0;
  virtual void waitForAllStreams() const = 0;
  /// Whether work given to the stream goes into a graph.
  virtual bool isCapturing(void* stream) const = 0;
  virtual std::unique_ptr<Event> record(void* stream, Timing timing) const = 0;

  /// Makes the later work of each of `waiters` follow all that `leaders` have been given so far.
  void orderStreams(std::span<void* const> leaders, std::span<void* const> waiters) const;
};

/// False for the CPU.
bool isBeingCaptured(Device device, void* stream);

}  // namespace despina::runtime
