#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "despina/device.h"
#include "despina/grid.h"

/// The CUDA driver, opened when it is first needed, so that neither building nor running on a CPU needs it.
namespace despina::runtime::cuda {

using Result = int;
using Handle = void*;

/// A CUtensorMap.
struct alignas(128) TensorMap {
  std::byte opaque[128];
};

/// A CUlaunchAttribute that sets the size of clusters.
struct ClusterSize {
  int kind = 4;
  alignas(8) uint32_t sizes[16];
};

/// A CUlaunchConfig.
struct LaunchConfig {
  Grid blocks;
  Grid threads;
  int sharedBytes;
  Handle stream;
  const ClusterSize* attributes;
  int attributeCount;
};

/// The CUtensorMapDataType of unsigned integers of this size.
constexpr int unsignedTypeOf(int bytes) { return bytes == 8 ? 4 : bytes / 2; }
/// The CUtensorMapSwizzle for rows of this many bytes.
constexpr int swizzleOf(int bytes) { return bytes == 128 ? 3 : bytes / 32; }
/// A CUtensorMapL2promotion.
inline constexpr int kPromoteTo128Bytes = 2;

// Each entry gives the member, the symbol and the parameters.
#define DESPINA_CUDA_FUNCTIONS(X)                                                                                   \
  X(init, cuInit, unsigned)                                                                                         \
  X(getVersion, cuDriverGetVersion, int*)                                                                           \
  X(getErrorString, cuGetErrorString, Result, const char**)                                                         \
  X(getDeviceCount, cuDeviceGetCount, int*)                                                                         \
  X(getDeviceName, cuDeviceGetName, char*, int, int)                                                                \
  X(getDeviceAttribute, cuDeviceGetAttribute, int*, int, int)                                                       \
  X(retainPrimaryContext, cuDevicePrimaryCtxRetain, Handle*, int)                                                   \
  X(getContext, cuCtxGetCurrent, Handle*)                                                                           \
  X(setContext, cuCtxSetCurrent, Handle)                                                                            \
  X(synchronizeStream, cuStreamSynchronize, Handle)                                                                 \
  X(isCapturing, cuStreamIsCapturing, Handle, int*)                                                                 \
  X(createEvent, cuEventCreate, Handle*, unsigned)                                                                  \
  X(recordEvent, cuEventRecord, Handle, Handle)                                                                     \
  X(getElapsedTime, cuEventElapsedTime, float*, Handle, Handle)                                                     \
  X(destroyEvent, cuEventDestroy_v2, Handle)                                                                        \
  X(loadModule, cuModuleLoadDataEx, Handle*, const void*, unsigned, int*, void**)                                   \
  X(getFunction, cuModuleGetFunction, Handle*, Handle, const char*)                                                 \
  X(getGlobal, cuModuleGetGlobal_v2, uint64_t*, size_t*, Handle, const char*)                                       \
  X(getFunctionAttribute, cuFuncGetAttribute, int*, int, Handle)                                                    \
  X(setFunctionAttribute, cuFuncSetAttribute, Handle, int, int)                                                     \
  X(getOccupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, Handle, int, size_t)                           \
  X(launch, cuLaunchKernelEx, const LaunchConfig*, Handle, const void**, void**)                                    \
  X(encodeTensorMap, cuTensorMapEncodeTiled, TensorMap*, int, unsigned, uint64_t, const uint64_t*, const uint64_t*, \
    const uint32_t*, const uint32_t*, int, int, int, int)                                                           \
  X(getPointerAttribute, cuPointerGetAttribute, void*, int, const void*)                                            \
  X(copyToDevice, cuMemcpyHtoD_v2, const void*, const void*, size_t)                                                \
  X(copyToHost, cuMemcpyDtoH_v2, void*, const void*, size_t)

struct Driver {
#define DESPINA_DECLARE(member, symbol, ...) Result (*member)(__VA_ARGS__) = nullptr;
  DESPINA_CUDA_FUNCTIONS(DESPINA_DECLARE)
#undef DESPINA_DECLARE
};

/// libcuda.so.1, or the library that DESPINA_CUDA_DRIVER names. Throws Error if it cannot be used.
const Driver& driver();

[[noreturn]] void fail(Result result, std::string_view doing);

/// Throws Error unless the driver reports success. `doing` finishes the phrase "CUDA failed while ...".
inline void check(Result result, std::string_view doing) {
  if (result != 0) fail(result, doing);
}

DeviceProperties propertiesOf(int device);

/// The context that PyTorch and the CUDA runtime use too.
Handle primaryContext(int device);

/// Whether the GPUs can reach this host memory at the same address.
bool isPinned(const void* address);

/// Makes a context current on this thread while it lives.
class ContextScope {
 public:
  explicit ContextScope(Handle context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Handle displaced_ = nullptr;
};

}  // namespace despina::runtime::cuda
