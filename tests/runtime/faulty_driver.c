/* The simulator as a GPU on which the instructions that it alone has run go wrong, in the way that FAULT names. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool latest_is_unproven;

static bool has_fault(const char* name) { return strcmp(getenv("FAULT"), name) == 0; }

int cuDevicePrimaryCtxRetain(void* context, int device) {
  int (*next)(void*, int) = dlsym(RTLD_NEXT, __func__);
  const bool is_probe = strcmp(program_invocation_short_name, "despina") == 0;
  return is_probe && has_fault("is taken") ? 46 : next(context, device);
}

int cuModuleLoadDataEx(void* module, const char* ptx, unsigned count, int* options, void** values) {
  int (*next)(void*, const char*, unsigned, int*, void**) = dlsym(RTLD_NEXT, __func__);
  latest_is_unproven = strstr(ptx, "tcgen05") || strstr(ptx, "block_scale") || strstr(ptx, "cp.async.bulk");
  return next(module, ptx, count, options, values);
}

int cuLaunchKernelEx(void* config, void* kernel, void** arguments, void** extra) {
  int (*next)(void*, void*, void**, void**) = dlsym(RTLD_NEXT, __func__);
  if (latest_is_unproven) {
    if (has_fault("is wrong")) return 0;
    if (has_fault("traps")) return 715;
    if (has_fault("crashes")) raise(SIGSEGV);
    if (has_fault("is interrupted")) raise(SIGTERM);
    while (has_fault("hangs")) pause();
  }
  return next(config, kernel, arguments, extra);
}
