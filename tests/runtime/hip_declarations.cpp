// Compiles only if Despina's declarations agree with HIP's own headers.

#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__  // overloads of the same names
#include <hip/hip_runtime_api.h>

#include <type_traits>

#include "runtime/hip/hip_api.h"

namespace ours = despina::runtime::hip;

static_assert(hipSuccess == 0 && hipStreamCaptureStatusNone == 0);
static_assert(ours::kOutOfMemory == hipErrorOutOfMemory);
static_assert(ours::kNotReady == hipErrorNotReady);
static_assert(ours::kUnregisteredMemory == hipMemoryTypeUnregistered);
static_assert(ours::kRelaxedCapture == hipStreamCaptureModeRelaxed);
static_assert(ours::kDisableTiming == hipEventDisableTiming);
static_assert(ours::kCoherent == hipHostMallocCoherent);

/// A type as the ABI sees it: with no `const`, an enumeration as an int, and a handle as `void*`.
template <typename T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
using PlainType = typename Plain<std::remove_const_t<T>>::type;
template <typename T>
struct Plain<T*> : std::type_identity<PlainType<T>*> {};
template <typename Result, typename... Parameters>
struct Plain<Result(Parameters...)> : std::type_identity<PlainType<Result>(PlainType<Parameters>...)> {};

#define SAME_AS(theirs, mine) \
  template <>                 \
  struct Plain<theirs> : std::type_identity<mine> {};
SAME_AS(std::remove_pointer_t<hipStream_t>, void)
SAME_AS(std::remove_pointer_t<hipEvent_t>, void)
SAME_AS(std::remove_pointer_t<hipModule_t>, void)
SAME_AS(std::remove_pointer_t<hipFunction_t>, void)
SAME_AS(hipDeviceProp_tR0600, ours::Properties)
SAME_AS(hipPointerAttribute_t, ours::PointerAttributes)

#define SAME_FUNCTION(member, symbol, ...) \
  static_assert(std::is_same_v<PlainType<decltype(ours::Api::member)>, PlainType<decltype(&symbol)>>);
DESPINA_HIP_FUNCTIONS(SAME_FUNCTION)

#define SAME_FIELD(mine, theirs, name)                           \
  static_assert(offsetof(mine, name) == offsetof(theirs, name)); \
  static_assert(std::is_same_v<PlainType<decltype(mine::name)>, PlainType<decltype(theirs::name)>>);

static_assert(sizeof(ours::Properties) == sizeof(hipDeviceProp_tR0600));
#define PROPERTY(name) SAME_FIELD(ours::Properties, hipDeviceProp_tR0600, name)
PROPERTY(name)
PROPERTY(sharedMemPerBlock)
PROPERTY(regsPerBlock)
PROPERTY(warpSize)
PROPERTY(clockRate)
PROPERTY(major)
PROPERTY(minor)
PROPERTY(multiProcessorCount)
PROPERTY(memoryClockRate)
PROPERTY(memoryBusWidth)
PROPERTY(l2CacheSize)
PROPERTY(maxThreadsPerMultiProcessor)
PROPERTY(gcnArchName)

static_assert(sizeof(ours::PointerAttributes) == sizeof(hipPointerAttribute_t));
SAME_FIELD(ours::PointerAttributes, hipPointerAttribute_t, type)
SAME_FIELD(ours::PointerAttributes, hipPointerAttribute_t, device)
SAME_FIELD(ours::PointerAttributes, hipPointerAttribute_t, devicePointer)
