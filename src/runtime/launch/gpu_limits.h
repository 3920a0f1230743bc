#pragma once

#include <string_view>

#include "despina/device.h"
#include "despina/grid.h"

// What a GPU, real or emulated, refuses to launch. Each throws Error.

namespace despina::runtime {

void requireRoomForABlock(std::string_view kernel, int threads, int residentBlocks, const DeviceProperties& gpu);
void requireGridForGpu(std::string_view kernel, Grid grid);
/// HIP also counts the threads along an axis in 32 bits.
void requireGridForHip(std::string_view kernel, Grid grid, int threads);
/// For a cooperative launch.
void requireAllResident(std::string_view kernel, int64_t programs, int residentPrograms);

}  // namespace despina::runtime
