#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "despina/device.h"
#include "despina/grid.h"
#include "runtime/gpu.h"

/// The CUDA driver, opened when it is first needed, so that neither building nor running on a CPU needs it.
namespace despina::runtime::cuda {

using Result = int;
using Handle = void*;

/// A CUtensorMap.
struct alignas(128) TensorMap {
  std::byte opaque[128];
};

/// A CUlaunchAttribute.
struct LaunchAttribute {
  int kind;
  alignas(8) uint32_t values[16];
};

inline constexpr LaunchAttribute kCooperative{2, {1}};
inline constexpr LaunchAttribute kClustersOfTwo{4, {2, 1, 1}};

/// A CUlaunchConfig.
struct LaunchConfig {
  Grid blocks;
  Grid threads;
  int sharedBytes;
  Handle stream;
  const LaunchAttribute* attributes;
  int attributeCount;
};

/// The CUtensorMapSwizzle for rows of this many bytes.
constexpr int swizzleOf(int bytes) { return bytes == 128 ? 3 : bytes / 32; }
/// A CUtensorMapL2promotion.
inline constexpr int kPromoteTo128Bytes = 2;

// Each entry gives the member, the symbol and the parameters.
#define DESPINA_CUDA_FUNCTIONS(X)                                                                                   \
  X(init, cuInit, unsigned)                                                                                         \
  X(getErrorString, cuGetErrorString, Result, const char**)                                                         \
  X(getDeviceCount, cuDeviceGetCount, int*)                                                                         \
  X(getDeviceName, cuDeviceGetName, char*, int, int)                                                                \
  X(getDeviceAttribute, cuDeviceGetAttribute, int*, int, int)                                                       \
  X(retainPrimaryContext, cuDevicePrimaryCtxRetain, Handle*, int)                                                   \
  X(getContext, cuCtxGetCurrent, Handle*)                                                                           \
  X(setContext, cuCtxSetCurrent, Handle)                                                                            \
  X(getContextDevice, cuCtxGetDevice, int*)                                                                         \
  X(getContextId, cuCtxGetId, Handle, uint64_t*)                                                                    \
  X(getStreamContext, cuStreamGetCtx, Handle, Handle*)                                                              \
  X(synchronizeContext, cuCtxSynchronize, void)                                                                     \
  X(waitForEvent, cuStreamWaitEvent, Handle, Handle, unsigned)                                                      \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int*)                                                   \
  X(synchronizeStream, cuStreamSynchronize, Handle)                                                                 \
  X(isCapturing, cuStreamIsCapturing, Handle, int*)                                                                 \
  X(createEvent, cuEventCreate, Handle*, unsigned)                                                                  \
  X(recordEvent, cuEventRecord, Handle, Handle)                                                                     \
  X(queryEvent, cuEventQuery, Handle)                                                                               \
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
  X(allocate, cuMemAlloc_v2, void**, size_t)                                                                        \
  X(free, cuMemFree_v2, void*)                                                                                      \
  X(fill, cuMemsetD8Async, void*, unsigned char, size_t, Handle)                                                    \
  X(copyOnDevice, cuMemcpyDtoDAsync_v2, const void*, const void*, size_t, Handle)                                   \
  X(copyToDevice, cuMemcpyHtoD_v2, const void*, const void*, size_t)                                                \
  X(copyToHost, cuMemcpyDtoH_v2, void*, const void*, size_t)

struct Driver {
#define DESPINA_DECLARE(member, symbol, ...) Result (*member)(__VA_ARGS__) = nullptr;
  DESPINA_CUDA_FUNCTIONS(DESPINA_DECLARE)
#undef DESPINA_DECLARE
  /// Null before CUDA 12.4, which brought green contexts.
  Result (*getContextResource)(Handle, void*, int) = nullptr;
};

/// libcuda.so.1, or the library that DESPINA_CUDA_DRIVER names. Throws Error if it cannot be used.
const Driver& driver();

std::string describe(Result result);
[[noreturn]] void fail(Result result, std::string_view doing);

/// Throws Error unless the driver reports success. `doing` finishes the phrase "CUDA failed while ...".
inline void check(Result result, std::string_view doing) {
  if (result != 0) fail(result, doing);
}

DeviceProperties propertiesOf(int device);

/// The GPU that holds this memory, or for which it is pinned.
std::optional<Device> ownerOf(const void* address);

std::unique_ptr<const Gpu> enter(int device);

/// The context that PyTorch and the CUDA runtime use unless they are given another.
Handle primaryContext(int device);

/// Makes a context current on this thread while it lives, and leaves the thread as it found it.
class ContextScope {
 public:
  /// Keeps the thread's own context if that is on the device, as a green one may be. Otherwise takes the primary one.
  explicit ContextScope(int device);
  explicit ContextScope(Handle context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  Handle context() const { return context_; }

  /// How many multiprocessors a launch on the stream may use, if a green context has only some of the device's.
  std::optional<int> multiprocessorsFor(Handle stream, int device) const;

 private:
  void enter(Handle context);

  Handle found_ = nullptr;
  Handle context_ = nullptr;
};

}  // namespace despina::runtime::cuda
