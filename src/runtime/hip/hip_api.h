#pragma once

#include <cstddef>

// The part of HIP's interface that Despina uses, which is the same in ROCm 6 and 7. A test compares it with HIP's own
// headers.

namespace despina::runtime::hip {

using Result = int;
using Handle = void*;

// From hipError_t.
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotReady = 600;

inline constexpr int kUnregisteredMemory = 0;  // a hipMemoryType
inline constexpr int kRelaxedCapture = 2;      // a hipStreamCaptureMode
inline constexpr unsigned kDisableTiming = 2;
/// For host memory whose atomic operations a GPU does not keep in its caches.
inline constexpr unsigned kCoherent = 0x40000000;

/// A hipDeviceProp_tR0600.
struct Properties {
  char name[256];
  std::byte gap0[40];
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  std::byte gap1[36];
  int clockRate;
  std::byte gap2[8];
  int major;
  int minor;
  std::byte gap3[20];
  int multiProcessorCount;
  std::byte gap4[216];
  int memoryClockRate;
  int memoryBusWidth;
  int l2CacheSize;
  std::byte gap5[4];
  int maxThreadsPerMultiProcessor;
  std::byte gap6[532];
  char gcnArchName[256];
  std::byte gap7[56];
};

/// A hipPointerAttribute_t.
struct PointerAttributes {
  int type;
  int device;
  void* devicePointer;
  void* hostPointer;
  int isManaged;
  unsigned allocationFlags;
};

// Each entry gives the member, the symbol, the result and the parameters. A launch's seven numbers are the grid's
// sizes, the block's, and the bytes of shared memory.
#define DESPINA_HIP_FUNCTIONS(X)                                                                                   \
  X(init, hipInit, Result, unsigned)                                                                               \
  X(getErrorString, hipGetErrorString, const char*, Result)                                                        \
  X(takeLastError, hipGetLastError, Result, void)                                                                  \
  X(getDeviceCount, hipGetDeviceCount, Result, int*)                                                               \
  X(getProperties, hipGetDevicePropertiesR0600, Result, Properties*, int)                                          \
  X(getDevice, hipGetDevice, Result, int*)                                                                         \
  X(setDevice, hipSetDevice, Result, int)                                                                          \
  X(synchronizeDevice, hipDeviceSynchronize, Result, void)                                                         \
  X(synchronizeStream, hipStreamSynchronize, Result, Handle)                                                       \
  X(waitForEvent, hipStreamWaitEvent, Result, Handle, Handle, unsigned)                                            \
  X(isCapturing, hipStreamIsCapturing, Result, Handle, int*)                                                       \
  X(exchangeCaptureMode, hipThreadExchangeStreamCaptureMode, Result, int*)                                         \
  X(createEvent, hipEventCreateWithFlags, Result, Handle*, unsigned)                                               \
  X(recordEvent, hipEventRecord, Result, Handle, Handle)                                                           \
  X(queryEvent, hipEventQuery, Result, Handle)                                                                     \
  X(getElapsedTime, hipEventElapsedTime, Result, float*, Handle, Handle)                                           \
  X(destroyEvent, hipEventDestroy, Result, Handle)                                                                 \
  X(loadModule, hipModuleLoadData, Result, Handle*, const void*)                                                   \
  X(getFunction, hipModuleGetFunction, Result, Handle*, Handle, const char*)                                       \
  X(getOccupancy, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, Result, int*, Handle, int, size_t)           \
  X(launch, hipModuleLaunchKernel, Result, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
    unsigned, Handle, const void**, void**)                                                                        \
  X(launchCooperatively, hipModuleLaunchCooperativeKernel, Result, Handle, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, unsigned, Handle, const void**)                                                            \
  X(getPointerAttributes, hipPointerGetAttributes, Result, PointerAttributes*, const void*)                        \
  X(allocate, hipMalloc, Result, void**, size_t)                                                                   \
  X(free, hipFree, Result, void*)                                                                                  \
  X(allocateOnHost, hipHostMalloc, Result, void**, size_t, unsigned)                                               \
  X(freeOnHost, hipHostFree, Result, void*)                                                                        \
  X(fill, hipMemsetD8Async, Result, void*, unsigned char, size_t, Handle)                                          \
  X(copyOnDevice, hipMemcpyDtoDAsync, Result, void*, const void*, size_t, Handle)                                  \
  X(copyToDevice, hipMemcpyHtoD, Result, void*, const void*, size_t)                                               \
  X(copyToHost, hipMemcpyDtoH, Result, void*, const void*, size_t)

struct Api {
#define DESPINA_DECLARE(member, symbol, result, ...) result (*member)(__VA_ARGS__) = nullptr;
  DESPINA_HIP_FUNCTIONS(DESPINA_DECLARE)
#undef DESPINA_DECLARE
};

}  // namespace despina::runtime::hip
