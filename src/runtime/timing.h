#pragma once

#include <functional>

#include "despina/device.h"

namespace despina::runtime {

/// The shortest of `count` runs, in seconds, each after `reset` if there is one. On a GPU it waits for the stream.
double shortestTime(Device device, void* stream, int count, const std::function<void()>& reset,
                    const std::function<void()>& run);

}  // namespace despina::runtime
