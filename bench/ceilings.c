/* The most that this machine's cores can add through memory, and multiply-add in registers.
   cc -O2 -march=native -ffp-contract=fast -fopenmp bench/ceilings.c -o ceilings && ./ceilings */

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __AVX512F__
enum { kLanes = 16 };
#else
enum { kLanes = 8 };
#endif
enum { kChains = 12, kSteps = 20000000, kRounds = 7 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

/* Out of the compiler's sight, so that no work is optimised away. */
static volatile float opaque = 0.5F;

/* Reads two arrays that are far larger than the caches, and writes one of them. Gives the bytes moved. */
static double stream(void) {
  enum { kCount = (256 << 20) / sizeof(Vector) };
  static Vector *x, *y;
  if (x == NULL) {
    x = aligned_alloc(sizeof(Vector), 2 * kCount * sizeof(Vector));
    if (x == NULL) abort();
    y = x + kCount;
#pragma omp parallel for
    for (long i = 0; i < kCount; ++i) x[i] = y[i] = (Vector){1};
  }
#pragma omp parallel for
  for (long i = 0; i < kCount; ++i) x[i] += y[i];
  opaque += 0 * x[0][0];
  return 3.0 * kCount * sizeof(Vector);
}

/* Gives the operations done. */
static double multiplyAdd(void) {
#pragma omp parallel
  {
    const Vector factor = (Vector){0} + opaque;
    Vector sums[kChains];
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = factor * (float)chain;
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (int chain = 0; chain < kChains; ++chain) sums[chain] = sums[chain] * factor + factor;
    }
    for (int chain = 1; chain < kChains; ++chain) sums[0] += sums[chain];
    if (sums[0][0] < 0) abort();
  }
  return 2.0 * kLanes * kChains * kSteps * omp_get_max_threads();
}

static double bestRate(double (*work)(void)) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const double start = omp_get_wtime();
    const double done = work();
    const double rate = done / (omp_get_wtime() - start) / 1e9;
    best = rate > best ? rate : best;
  }
  return best;
}

int main(void) {
  printf("%d threads: %.1f GB/s, %.0f GFLOP/s\n", omp_get_max_threads(), bestRate(stream), bestRate(multiplyAdd));
}
