#include "buffers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef ON_GPU
/* From the CUDA driver API, so that the example needs no toolkit. */
int cuInit(unsigned);
int cuDevicePrimaryCtxRetain(void**, int);
int cuCtxSetCurrent(void*);
int cuMemAlloc_v2(float**, size_t);
int cuMemcpyHtoD_v2(float*, const void*, size_t);
int cuMemcpyDtoH_v2(void*, const float*, size_t);

static void check(int result) {
  if (result == 0) return;
  fprintf(stderr, "CUDA error %d\n", result);
  exit(1);
}
#endif

float* makeBuffer(int count) {
  float* values = malloc(count * sizeof(float));
  for (int i = 0; i < count; ++i) values[i] = (float)(rand() % 7 - 3);
#ifdef ON_GPU
  void* context;
  float* onGpu;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuMemAlloc_v2(&onGpu, count * sizeof(float)));
  check(cuMemcpyHtoD_v2(onGpu, values, count * sizeof(float)));
  free(values);
  return onGpu;
#else
  return values;
#endif
}

static float* fetch(const float* buffer, int count) {
  float* copy = malloc(count * sizeof(float));
#ifdef ON_GPU
  check(cuMemcpyDtoH_v2(copy, buffer, count * sizeof(float)));
#else
  memcpy(copy, buffer, count * sizeof(float));
#endif
  return copy;
}

static int report(const char* name, int wrong) {
  printf("%s: %s\n", name, wrong == 0 ? "ok" : "WRONG");
  return wrong != 0;
}

int checkSoftmax(const float* x, const float* out, int rows, int width) {
  float* input = fetch(x, rows * width);
  float* output = fetch(out, rows * width);
  int wrong = 0;
  for (int start = 0; start < rows * width; start += width) {
    double total = 0;
    for (int i = start; i < start + width; ++i) total += exp(input[i]);
    for (int i = start; i < start + width; ++i) wrong += !(fabs(output[i] * total / exp(input[i]) - 1) < 1e-5);
  }
  free(input);
  free(output);
  return report("softmax", wrong);
}

int checkMatmul(const float* a, const float* b, const float* out, int m, int n, int k) {
  float* left = fetch(a, m * k);
  float* right = fetch(b, k * n);
  float* product = fetch(out, m * n);
  int wrong = 0;
  for (int i = 0; i < m * n; ++i) {
    float sum = 0;
    for (int step = 0; step < k; ++step) sum += left[i / n * k + step] * right[step * n + i % n];
    wrong += sum != product[i];
  }
  free(left);
  free(right);
  free(product);
  return report("matmul", wrong);
}
