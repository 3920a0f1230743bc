/* The CUDA driver, declared here so that no toolkit is needed to compile this. */

#include <dlfcn.h>

typedef struct {
  int kind;
  _Alignas(8) uint32_t values[16];
} despina_launch_attribute;

typedef struct {
  unsigned blocks[3], threads[3], shared_bytes;
  void* stream;
  const despina_launch_attribute* attributes;
  unsigned attribute_count;
} despina_launch_config;

/* clang-format off */
#define DESPINA_DRIVER_FUNCTIONS(X) \
  X(cuInit, unsigned) \
  X(cuGetErrorString, int, const char**) \
  X(cuDeviceGetAttribute, int*, int, int) \
  X(cuDevicePrimaryCtxRetain, void**, int) \
  X(cuCtxGetCurrent, void**) \
  X(cuCtxSetCurrent, void*) \
  X(cuCtxGetDevice, int*) \
  X(cuCtxGetId, void*, unsigned long long*) \
  X(cuStreamGetCtx, void*, void**) \
  X(cuModuleLoadData, void**, const void*) \
  X(cuModuleGetFunction, void**, void*, const char*) \
  X(cuModuleGetGlobal_v2, uint64_t*, size_t*, void*, const char*) \
  X(cuFuncSetAttribute, void*, int, int) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, void*, int, size_t) \
  X(cuTensorMapEncodeTiled, void*, int, unsigned, uint64_t, const uint64_t*, const uint64_t*, const uint32_t*, \
    const uint32_t*, int, int, int, int) \
  X(cuLaunchKernelEx, const despina_launch_config*, void*, const void**, void**)

static struct {
#define DESPINA_MEMBER(name, ...) int (*name)(__VA_ARGS__);
  DESPINA_DRIVER_FUNCTIONS(DESPINA_MEMBER)
  int (*cuCtxGetDevResource)(void*, void*, int); /* null before CUDA 12.4, which brought green contexts */
  char problem[256];                             /* why it cannot be used */
} despina_driver;

#ifdef DESPINA_LINKS_DRIVER
#define DESPINA_DECLARE(name, ...) int name(__VA_ARGS__);
#define DESPINA_FIND(name, ...) despina_driver.name = name;
DESPINA_DRIVER_FUNCTIONS(DESPINA_DECLARE)
__attribute__((weak)) int cuCtxGetDevResource(void*, void*, int);

static void despina_open_driver(void) {
  DESPINA_DRIVER_FUNCTIONS(DESPINA_FIND)
  DESPINA_FIND(cuCtxGetDevResource, void)
}
#else
#define DESPINA_FIND(name, ...) && (*(void**)&despina_driver.name = dlsym(library, #name))

static void despina_open_driver(void) {
  const char* chosen = secure_getenv("DESPINA_CUDA_DRIVER");
  void* library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!(library DESPINA_DRIVER_FUNCTIONS(DESPINA_FIND))) {
    snprintf(despina_driver.problem, sizeof despina_driver.problem, "%s", dlerror());
    return;
  }
  *(void**)&despina_driver.cuCtxGetDevResource = dlsym(library, "cuCtxGetDevResource");
  const int result = despina_driver.cuInit(0);
  if (result != 0) snprintf(despina_driver.problem, sizeof despina_driver.problem, "error %d from cuInit", result);
}
#endif

#define DESPINA_TRY(call) \
  do { \
    const int result_ = (call); \
    if (result_ != 0) return result_; \
  } while (0)
/* clang-format on */
