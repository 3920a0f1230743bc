#pragma once

#include <memory>
#include <span>

#include "runtime/cuda/cuda_driver.h"

namespace despina::runtime {

/// Whether work given to the stream goes into a CUDA graph. False for the CPU.
bool isBeingCaptured(Device device, void* stream);

}  // namespace despina::runtime

namespace despina::runtime::cuda {

using Event = std::shared_ptr<void>;

enum class Timing : uint8_t { Off, On };

/// A new event at the end of the stream. The default streams are those of the current context.
Event recordEvent(Handle stream, Timing timing = Timing::Off);

/// Makes the later work of each of `waiters` follow all that `leaders` have been given so far.
void orderStreams(std::span<const Handle> leaders, std::span<const Handle> waiters);

}  // namespace despina::runtime::cuda
