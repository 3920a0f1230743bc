#pragma once

#include <bit>
#include <string>
#include <vector>

#include "cpu/cpu.h"
#include "ir/verifier.h"

namespace despina::cpu {

/// This machine, and the lesser ones whose code it can run.
inline std::vector<Options> runnableTargets() {
  std::vector<Options> targets{{}};
#ifdef __x86_64__
  targets.push_back({"x86-64"});
  if (__builtin_cpu_supports("avx512f")) targets.push_back({"x86-64-v3"});
#else
  targets.push_back({"aarch64"});
#endif
  return targets;
}

inline Kernel build(const ir::Function& fn, const Options& options = {}) {
  ir::verify(fn);
  return Kernel(compile(fn, options));
}

inline uint64_t addressOf(const void* data) { return std::bit_cast<uint64_t>(data); }

}  // namespace despina::cpu
