/* What both examples need besides their kernels: memory on the CPU or, with ON_GPU, on the first GPU, and checks. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Filled with small whole numbers, whose products are exact at any precision. */
float* makeBuffer(int count);

/* These print a verdict, and give 0 if `out` is right. */
int checkSoftmax(const float* x, const float* out, int rows, int width);
int checkMatmul(const float* a, const float* b, const float* out, int m, int n, int k);

#ifdef __cplusplus
}
#endif
