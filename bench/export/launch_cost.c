/* The host's time for a launch through an exported function, and for the same call of cuLaunchKernelEx with all its
   arguments ready. suite.py builds and runs this. */

/* The source, so that the call can be seen on its way to the driver. */
#include "small_kernels.c"

enum { LAUNCHES = 200, ROUNDS = 201, BYTES = 1 << 16 };

static int (*real_launch)(const despina_launch_config*, void*, const void**, void**);
static int (*synchronize)(void);
static char* memory;

static struct {
  despina_launch_config config;
  void* function;
  const void* parameters[32];
  _Alignas(128) char values[32][128];
  int count, maps;
} seen;

static void require(bool holds) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", small_error());
  exit(1);
}

static int watch_launch(const despina_launch_config* config, void* function, const void** parameters, void** extra) {
  seen.config = *config;
  seen.function = function;
  for (int i = 0; i < seen.count; ++i) {
    const bool is_map = i >= seen.count - seen.maps;
    seen.parameters[i] = memcpy(seen.values[i], parameters[i], is_map ? 128 : 8);
  }
  return real_launch(config, function, parameters, extra);
}

static despina_tensor tensor(int index, despina_dtype dtype) {
  return (despina_tensor){memory + index * BYTES, BYTES, dtype};
}

static int add(void) {
  return small_add(despina_cuda(0, NULL), 1, 1, 1, tensor(0, DESPINA_FP32), tensor(1, DESPINA_FP32),
                   tensor(2, DESPINA_FP32), 1024, 1024);
}

static int matmul(void) {
  return small_matmul(despina_cuda(0, NULL), 1, 1, 1, tensor(0, DESPINA_FP16), tensor(1, DESPINA_FP16),
                      tensor(2, DESPINA_FP16), 128, 128, 128, 128, 1, 128, 1, 128, 1, 128, 128, 64, false, false);
}

static int driver_alone(void) { return real_launch(&seen.config, seen.function, seen.parameters, NULL); }

static double microseconds_each(int (*launch)(void)) {
  require(synchronize() == 0);
  const int64_t start = despina_now();
  for (int i = 0; i < LAUNCHES; ++i) require(launch() == 0);
  return (double)(despina_now() - start) / LAUNCHES / 1e3;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(double* times) {
  qsort(times, ROUNDS, sizeof *times, compare);
  return times[ROUNDS / 2];
}

static void measure(const char* name, int (*launch)(void), const despina_variant* table) {
  require(launch() == 0);
  while (!table->gpu || !table->gpu->loaded) ++table;
  seen.maps = table->gpu->map_count;
  seen.count = table->gpu->parameter_count + (table->gpu->is_persistent ? 3 : 0) + seen.maps;
  real_launch = despina_driver.cuLaunchKernelEx;
  despina_driver.cuLaunchKernelEx = watch_launch;
  require(launch() == 0);
  despina_driver.cuLaunchKernelEx = real_launch;

  double ours[ROUNDS], drivers[ROUNDS];
  for (int round = 0; round < ROUNDS; ++round) {
    ours[round] = microseconds_each(launch);
    drivers[round] = microseconds_each(driver_alone);
  }
  printf("launching %s, with %d tensor maps: C function %.2f us, driver alone %.2f us\n", name, seen.maps, median(ours),
         median(drivers));
}

int main(void) {
  const char* chosen = getenv("DESPINA_CUDA_DRIVER");
  void* driver = dlopen(chosen ? chosen : "libcuda.so.1", RTLD_LAZY);
  require(driver);
  int (*allocate)(char**, size_t) = dlsym(driver, "cuMemAlloc_v2");
  synchronize = dlsym(driver, "cuCtxSynchronize");
  despina_open_driver();
  void* context;
  require(!despina_driver.cuDevicePrimaryCtxRetain(&context, 0) && !despina_driver.cuCtxSetCurrent(context));
  require(allocate(&memory, 3 * BYTES) == 0);
  measure("add", add, despina_table_0);
  measure("matmul", matmul, despina_table_1);
}
