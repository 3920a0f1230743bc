/* What all of Despina's exports share. Several may be included together. */
#ifndef DESPINA_INTERFACE_1
#define DESPINA_INTERFACE_1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A launch gives 0, one of these, or the CUDA driver's CUresult, which is positive. */
enum {
  DESPINA_NO_VARIANT = -1, /* no code fits the arguments or the grid; nothing has run */
  DESPINA_ASSERTION_FAILED = -2,
  DESPINA_OUT_OF_MEMORY = -3,
  DESPINA_NO_CODE = -4 /* there is none for this processor or GPU; nothing has run */
};

typedef enum {
  DESPINA_NONE,
  DESPINA_I1,
  DESPINA_I8,
  DESPINA_I16,
  DESPINA_I32,
  DESPINA_I64,
  DESPINA_U8,
  DESPINA_U16,
  DESPINA_U32,
  DESPINA_U64,
  DESPINA_FP8E4NV,
  DESPINA_FP8E5,
  DESPINA_FP16,
  DESPINA_BF16,
  DESPINA_FP32,
  DESPINA_FP64,
  DESPINA_FP8E4B8,
  DESPINA_FP8E5B16
} despina_dtype;

/* All zero, it is Python's None. */
typedef struct {
  const void* data;
  /* The kernel stays within this many bytes from `data` on. With 0 it may reach anything, and gets slower code. */
  size_t bytes;
  despina_dtype dtype;
} despina_tensor;

/* A tensor descriptor. Strides count elements. */
typedef struct {
  despina_tensor base;
  int rank;
  int64_t shape[5], strides[5], block_shape[5];
  bool pads_with_nan;
} despina_descriptor;

typedef struct {
  int64_t x, y, z;
} despina_grid;

typedef struct {
  bool is_gpu;
  int index; /* -1 for the GPU of the thread's current context */
  void* stream;
} despina_device;

__attribute__((unused)) static inline despina_device despina_cpu(void) {
  const despina_device device = {false, 0, NULL};
  return device;
}

/* `stream` is a cudaStream_t or a CUstream. */
__attribute__((unused)) static inline despina_device despina_cuda(int index, void* stream) {
  const despina_device device = {true, index, stream};
  return device;
}

#endif
