/* Launches Triton kernels that `despina compile --emit c` has turned into C. */

#include <stdio.h>

#include "buffers.h"
#include "matmul.h"
#include "softmax.h"

#ifdef ON_GPU
#define STREAM NULL,
#else
#define STREAM
#endif

int main(void) {
  const int m = 100, n = 136, k = 200;
  float* a = makeBuffer(m * k);
  float* b = makeBuffer(k * n);
  float* weights = makeBuffer(m * k);
  float* product = makeBuffer(m * n);

  int status = launch_softmax(STREAM m, 1, 1, a, weights, k);
  if (status == 0) status = launch_matmul(STREAM(m + 63) / 64, (n + 63) / 64, 1, a, b, product, m, n, k);
  if (status != 0) {
    fprintf(stderr, "a launch failed with status %d\n", status);
    return 1;
  }
  return checkSoftmax(a, weights, m, k) + checkMatmul(a, b, product, m, n, k);
}
