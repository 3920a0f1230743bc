#include "runtime/launch/gpu_limits.h"

#include "despina/error.h"
#include "support/format.h"

namespace despina::runtime {

void requireRoomForABlock(std::string_view kernel, int threads, int residentBlocks, const DeviceProperties& gpu) {
  if (residentBlocks > 0) return;
  throw Error("out-of-resources",
              format("{} threads of {} need more registers or shared memory than {} has", threads, kernel, gpu.name));
}

void requireGridForGpu(std::string_view kernel, Grid grid) {
  constexpr int32_t kMaxOuterSize = 65535;
  if (grid.y <= kMaxOuterSize && grid.z <= kMaxOuterSize) return;
  throw Error("bad-launch",
              format("the grid of {}() is ({}, {}, {}), but on a GPU its second and third sizes are at most {}", kernel,
                     grid.x, grid.y, grid.z, kMaxOuterSize));
}

void requireGridForHip(std::string_view kernel, Grid grid, int threads) {
  requireGridForGpu(kernel, grid);
  if (int64_t{grid.x} * threads <= UINT32_MAX) return;
  throw Error(
      "bad-launch",
      format(
          "the grid of {}() is ({}, {}, {}), but with {} threads in a program, HIP lets its first size be at most {}",
          kernel, grid.x, grid.y, grid.z, threads, UINT32_MAX / threads));
}

void requireAllResident(std::string_view kernel, int64_t programs, int residentPrograms) {
  if (programs <= residentPrograms) return;
  throw Error("out-of-resources", format("a cooperative launch of {}() has {} programs, but only {} fit at once",
                                         kernel, programs, residentPrograms));
}

}  // namespace despina::runtime
