#pragma once

// For the evaluator's few hot loops. A function marked DESPINA_WIDE_VECTORS may be called only if hasWideVectors(),
// and likewise for the widest.

#ifdef __x86_64__
#define DESPINA_WIDE_VECTORS [[gnu::target("avx2,fma")]]
#define DESPINA_WIDEST_VECTORS [[gnu::target("avx512f")]]
#else
#define DESPINA_WIDE_VECTORS
#define DESPINA_WIDEST_VECTORS
#endif

namespace despina {

inline bool hasWideVectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return true;
#endif
}

inline bool hasWidestVectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

}  // namespace despina
