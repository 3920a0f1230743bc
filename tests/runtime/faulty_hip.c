/* The AMD simulator as a GPU on which the self-test's kernels go wrong, in the way that FAULT names. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef int Launch(void*, int, int, int, int, int, int, int, void*, void**, void**);

int hipModuleLaunchKernel(void* kernel, int x, int y, int z, int width, int height, int depth, int shared, void* stream,
                          void** arguments, void** extra) {
  const char* fault = getenv("FAULT");
  if (strcmp(fault, "is wrong") == 0) return 0;
  if (strcmp(fault, "aborts") == 0) abort();
  if (strcmp(fault, "is interrupted") == 0) raise(SIGTERM);
  Launch* next = dlsym(RTLD_NEXT, __func__);
  return next(kernel, x, y, z, width, height, depth, shared, stream, arguments, extra);
}
