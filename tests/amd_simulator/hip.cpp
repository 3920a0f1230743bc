// The part of HIP that Despina calls, over one simulated gfx942. Launches finish before they return, and the text of
// an error says what went wrong and where. A stream is any number. What is given to streams is written in a log.

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

#include "fault.h"
#include "global_memory.h"
#include "launch.h"

using namespace amdsim;
using sim::Fault;
using sim::Status;  // HIP's codes are CUDA's

namespace {

constexpr int kLdsBytes = 64 * 1024, kMaxThreads = 1024, kThreadsPerUnit = 2048, kComputeUnits = 3;

/// hipDeviceProp_tR0600, with the fields that are not simulated left as gaps.
struct Properties {
  char name[256] = "Simulated gfx942";
  char gap0[32] = {};
  size_t totalGlobalMem = size_t{1} << 34;
  size_t sharedMemPerBlock = kLdsBytes;
  int regsPerBlock = 65536;
  int warpSize = 64;
  size_t memPitch = INT32_MAX;
  int maxThreadsPerBlock = kMaxThreads;
  int maxThreadsDim[3] = {kMaxThreads, kMaxThreads, kMaxThreads};
  int maxGridSize[3] = {INT32_MAX, 65536, 65536};
  int clockRate = 1'000'000;
  size_t totalConstMem = INT32_MAX;
  int major = 9;
  int minor = 4;
  char gap1[20] = {};
  int multiProcessorCount = kComputeUnits;
  char gap2[216] = {};
  int memoryClockRate = 1'000'000;
  int memoryBusWidth = 8192;
  int l2CacheSize = 1 << 20;
  int persistingL2CacheMaxSize = 0;
  int maxThreadsPerMultiProcessor = kThreadsPerUnit;
  char gap3[532] = {};
  char gcnArchName[256] = "gfx942:sramecc+:xnack-";
  char gap4[56] = {};
};
static_assert(sizeof(Properties) == 1472 && offsetof(Properties, multiProcessorCount) == 388 &&
              offsetof(Properties, memoryClockRate) == 608 && offsetof(Properties, gcnArchName) == 1160);

struct PointerAttributes {
  int type;  ///< 0 if unregistered, 2 for device memory
  int device;
  const void* devicePointer;
  const void* hostPointer;
  int isManaged;
  unsigned allocationFlags;
};

struct Event {
  std::chrono::steady_clock::time_point time;
  void* stream = nullptr;
};

/// What a test can set.
struct Conditions {
  size_t largestAllocation = SIZE_MAX;
  bool isCapturing = false;
  bool isBusy = false;
};

Properties properties;
Conditions conditions;
std::string journal;
bool isProfiling = false;

std::mutex runtimeMutex;
thread_local std::string lastMessage;
thread_local Status lastStatus = Status::Success;

/// Runs one call's body, alone, and turns what it throws into a status.
template <typename Body>
Status guarded(Body body) {
  const std::lock_guard lock(runtimeMutex);
  try {
    body();
    return Status::Success;
  } catch (const std::exception& error) {
    const auto* fault = dynamic_cast<const Fault*>(&error);
    lastMessage = error.what();
    return lastStatus = fault != nullptr ? fault->status : Status::LaunchFailed;
  }
}

void require(bool condition, const char* problem, Status status = Status::InvalidValue) {
  if (!condition) throw Fault(problem, status);
}

void requireDevice(int ordinal) { require(ordinal == 0, "no such device", Status::InvalidDevice); }

void requireNoCapture() {
  require(!conditions.isCapturing, "not allowed while a stream is captured", Status::CaptureUnsupported);
}

void note(const std::string& line) {
  constexpr size_t kLongest = 1 << 20;
  if (journal.size() < kLongest) journal += line + '\n';
}

size_t numberOf(const void* stream) { return reinterpret_cast<size_t>(stream); }
std::byte* deviceBytes(const void* address, size_t size) {
  return sim::globalBytes(reinterpret_cast<u64>(address), size);
}

/// A compute unit has four SIMDs, each with 512 registers a lane and room for eight waves.
int blocksPerUnit(const Kernel& kernel, u64 threads, u64 dynamicLdsBytes) {
  constexpr u64 kLdsGranule = 512;
  const u64 waves = 4 * std::min(512 / kernel.descriptor.vectorRegisters(), 8);
  const u64 granules = (kernel.descriptor.ldsBytes + dynamicLdsBytes + kLdsGranule - 1) / kLdsGranule;
  return std::min(waves / ((threads + 63) / 64), kLdsBytes / kLdsGranule / std::max<u64>(granules, 1));
}

void checkAndRun(const Launch& launch, void* stream) {
  const KernelMetadata& metadata = launch.kernel.metadata;
  for (int axis = 0; axis < 3; ++axis) {
    const u64 threads = u64{launch.grid[axis]} * launch.block[axis];
    require(threads > 0 && threads <= UINT32_MAX, "the grid is out of range");
  }
  require(launch.threads() <= std::min<u64>(metadata.maxThreads, kMaxThreads),
          "the block is larger than the kernel's max_flat_workgroup_size", Status::LaunchFailed);
  require(metadata.requiredBlock.empty() || std::ranges::equal(metadata.requiredBlock, launch.block),
          "the block differs from the kernel's reqd_workgroup_size");
  require(launch.ldsBytes() <= kLdsBytes, "more LDS than the device has");
  const u64 resident = blocksPerUnit(launch.kernel, launch.threads(), launch.dynamicLdsBytes) * kComputeUnits;
  require(resident > 0, "too many registers for a block of that size", Status::OutOfResources);
  require(!launch.isCooperative || launch.blocks() <= resident, "too many blocks to be resident",
          Status::CooperativeLaunchTooLarge);
  note(sim::printed("launch %lu blocks%s on %d multiprocessors in stream %zu", launch.blocks(),
                    launch.isCooperative ? " cooperatively" : "", kComputeUnits, numberOf(stream)));
  if (!isProfiling) return run(launch);
  journal = profile(launch);
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): the names are AMD's
extern "C" {

// For tests: makes host memory valid on the device, and invalid again.
Status simulatorRegisterMemory(const void* base, size_t size) {
  return guarded([&] { sim::registerMemory(base, size); });
}
Status simulatorForgetMemory(const void* base) {
  return guarded([&] { sim::forgetMemory(base); });
}
Status simulatorSetConditions(size_t largestAllocation, int isCapturing, int isBusy) {
  return guarded([&] { conditions = {largestAllocation, isCapturing != 0, isBusy != 0}; });
}
/// For tools that compile as for a real chip, and launch nothing.
void simulatorClaimMultiprocessors(int count) { properties.multiProcessorCount = count; }
/// From now on each launch runs one block, and replaces the log with its profile.
void simulatorStartProfiling() { isProfiling = true; }
/// The lines since the last call.
const char* simulatorTakeLog() {
  static std::string taken;
  guarded([&] { taken = std::exchange(journal, {}); });
  return taken.c_str();
}

Status hipInit(unsigned) { return Status::Success; }
const char* hipGetErrorString(Status) { return lastMessage.c_str(); }
Status hipGetLastError() { return std::exchange(lastStatus, Status::Success); }
Status hipRuntimeGetVersion(int* version) {
  return guarded([&] { *version = 60'300'000; });
}

Status hipGetDeviceCount(int* count) {
  return guarded([&] { *count = 1; });
}
Status hipGetDevice(int* device) {
  return guarded([&] { *device = 0; });
}
Status hipSetDevice(int device) {
  return guarded([&] { requireDevice(device); });
}
Status hipGetDevicePropertiesR0600(Properties* answer, int device) {
  return guarded([&] {
    requireDevice(device);
    *answer = properties;
  });
}
Status hipDeviceSynchronize() { return guarded(requireNoCapture); }

Status hipStreamSynchronize(void*) { return hipDeviceSynchronize(); }
Status hipStreamIsCapturing(void*, int* status) {
  return guarded([&] { *status = conditions.isCapturing ? 1 : 0; });
}
Status hipStreamWaitEvent(void* stream, Event* event, unsigned) {
  return guarded(
      [&] { note(sim::printed("stream %zu waits for stream %zu", numberOf(stream), numberOf(event->stream))); });
}
Status hipThreadExchangeStreamCaptureMode(int*) { return Status::Success; }

Status hipModuleLoadData(CodeObject** module, const void* image) {
  return guarded([&] {
    *module = new CodeObject(image);
    note("load");
  });
}
Status hipModuleUnload(CodeObject* module) {
  return guarded([&] { delete module; });
}
Status hipModuleGetFunction(Kernel** kernel, CodeObject* module, const char* name) {
  return guarded([&] {
    const auto found =
        std::ranges::find_if(module->kernels, [&](const Kernel& each) { return each.metadata.name == name; });
    require(found != module->kernels.end(), "no kernel has that name", Status::NotFound);
    *kernel = &*found;
  });
}
Status hipFuncGetAttribute(int* value, int attribute, Kernel* kernel) {
  return guarded([&] {
    // Threads per block, static LDS bytes, constant bytes, scratch bytes, registers.
    *value = std::array<i64, 5>{static_cast<i64>(kernel->metadata.maxThreads), kernel->descriptor.ldsBytes, 0,
                                kernel->descriptor.scratchBytes, kernel->descriptor.vectorRegisters()}
                 .at(attribute);
  });
}
Status hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads, size_t ldsBytes) {
  return guarded([&] {
    require(threads > 0, "a block needs threads");
    *blocks = blocksPerUnit(*kernel, threads, ldsBytes);
  });
}

Status hipModuleLaunchKernel(Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                             unsigned blockY, unsigned blockZ, unsigned ldsBytes, void* stream, void** arguments,
                             void** extra) {
  return guarded([&] {
    require(extra == nullptr, "arguments in one buffer are not simulated");
    checkAndRun({*kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, ldsBytes, arguments, false}, stream);
  });
}
Status hipModuleLaunchCooperativeKernel(Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                                        unsigned blockY, unsigned blockZ, unsigned ldsBytes, void* stream,
                                        void** arguments) {
  return guarded([&] {
    checkAndRun({*kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, ldsBytes, arguments, true}, stream);
  });
}

Status hipMalloc(void** address, size_t size) {
  return guarded([&] {
    requireNoCapture();
    *address = nullptr;
    if (size == 0) return;
    if (size <= conditions.largestAllocation) *address = std::aligned_alloc(256, (size + 255) / 256 * 256);
    require(*address != nullptr, "out of memory", Status::OutOfMemory);
    sim::registerMemory(std::memset(*address, 0xff, size), size);
  });
}
Status hipFree(void* address) {
  return guarded([&] {
    sim::forgetMemory(address);
    std::free(address);
  });
}
Status hipHostMalloc(void** address, size_t size, unsigned) { return hipMalloc(address, size); }
Status hipHostFree(void* address) { return hipFree(address); }
Status hipMemcpyHtoD(void* to, const void* from, size_t size) {
  return guarded([&] { std::memcpy(deviceBytes(to, size), from, size); });
}
Status hipMemcpyDtoH(void* to, const void* from, size_t size) {
  return guarded([&] { std::memcpy(to, deviceBytes(from, size), size); });
}
Status hipMemcpyDtoDAsync(void* to, const void* from, size_t size, void*) {
  return guarded([&] { std::memcpy(deviceBytes(to, size), deviceBytes(from, size), size); });
}
Status hipMemsetD8Async(void* to, unsigned char value, size_t size, void*) {
  return guarded([&] { std::memset(deviceBytes(to, size), value, size); });
}
Status hipPointerGetAttributes(PointerAttributes* attributes, const void* address) {
  return guarded([&] {
    const bool isKnown = sim::isRegistered(reinterpret_cast<u64>(address), 1);
    *attributes = isKnown ? PointerAttributes{2, 0, address} : PointerAttributes{0, -2};
  });
}

Status hipEventCreateWithFlags(Event** event, unsigned) {
  return guarded([&] { *event = new Event; });
}
Status hipEventRecord(Event* event, void* stream) {
  return guarded([&] { *event = {std::chrono::steady_clock::now(), stream}; });
}
Status hipEventQuery(Event*) {
  return guarded([] { require(!conditions.isBusy, "not ready", Status::NotReady); });
}
Status hipEventSynchronize(Event*) { return Status::Success; }
Status hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return guarded([&] { *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count(); });
}
Status hipEventDestroy(Event* event) {
  return guarded([&] { delete event; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
