/* Calls, and the variants among which they choose. */

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char* kernel;
  despina_device device;
  despina_grid grid;
  /* For each of the code's parameters: its bit pattern, zero-extended; and for a pointer, `despina_tensor.bytes`. */
  const uint64_t* values;
  const size_t* sizes;
} despina_call;

/* A kernel's table lists the most specialised first, and ends in zeros. */
typedef struct {
  /* Null if all that the code assumes is true of the call, and otherwise what is not. */
  const char* (*misfit)(const despina_call*);
  struct despina_cpu_code* cpu;
  struct despina_gpu_code* gpu;
} despina_variant;

static _Thread_local char despina_message[1024];

__attribute__((format(printf, 3, 4))) static int despina_fail(int status, const char* kernel, const char* form, ...) {
  const int used = snprintf(despina_message, sizeof despina_message, "%.200s: ", kernel);
  va_list values;
  va_start(values, form);
  vsnprintf(despina_message + used, sizeof despina_message - (size_t)used, form, values);
  va_end(values);
  return status;
}

__attribute__((unused)) static bool despina_spans_less(const despina_call* call, int pointer, uint64_t limit) {
  return call->sizes[pointer] == 0 ? call->values[pointer] == 0 : call->sizes[pointer] < limit;
}

__attribute__((unused)) static bool despina_are_apart(const despina_call* call, int first, int second) {
  const uint64_t a = call->values[first], b = call->values[second];
  if (a == 0 || b == 0) return true;
  if (call->sizes[first] == 0 || call->sizes[second] == 0) return false;
  return a < b ? b - a >= call->sizes[first] : a - b >= call->sizes[second];
}

static bool despina_fits(const despina_variant* variant, const despina_call* call, const char** misfit) {
  *misfit = variant->misfit(call);
  return *misfit == NULL;
}

static int despina_launch_on_cpu(const despina_variant* variants, const despina_call* call);
static int despina_launch_on_gpu(const despina_variant* variants, const despina_call* call);

#ifndef DESPINA_HAS_CPU_CODE
static int despina_launch_on_cpu(const despina_variant* variants, const despina_call* call) {
  (void)variants;
  return despina_fail(DESPINA_NO_CODE, call->kernel, "it was not exported for a CPU");
}
#endif

#ifndef DESPINA_HAS_GPU_CODE
static int despina_launch_on_gpu(const despina_variant* variants, const despina_call* call) {
  (void)variants;
  return despina_fail(DESPINA_NO_CODE, call->kernel, "it was not exported for a GPU");
}
#endif

__attribute__((unused)) static int despina_launch(const despina_variant* variants, const despina_call* call) {
  const long long x = call->grid.x, y = call->grid.y, z = call->grid.z;
  if ((unsigned long long)(x | y | z) > INT32_MAX) {
    return despina_fail(DESPINA_NO_VARIANT, call->kernel, "the grid is (%lld, %lld, %lld), not from 0 to 2^31 - 1", x,
                        y, z);
  }
  if (x > 0 && y > 0 && z > 0) {
    return call->device.is_gpu ? despina_launch_on_gpu(variants, call) : despina_launch_on_cpu(variants, call);
  }
  const char* misfit = NULL;
  while (variants->misfit && !despina_fits(variants, call, &misfit)) ++variants;
  return misfit ? despina_fail(DESPINA_NO_VARIANT, call->kernel, "%s", misfit) : 0;
}
