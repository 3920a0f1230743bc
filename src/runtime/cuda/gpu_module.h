#pragma once

#include <string>

#include "runtime/compile/gpu_binary.h"
#include "runtime/cuda/cuda_driver.h"

namespace despina::runtime {

/// A GpuBinary in one context.
struct LoadedFunction {
  cuda::Handle handle = nullptr;
  /// The address of gpu::kTensorMapAnchor, if the kernel has tensor maps.
  uint64_t anchor = 0;
  int blocksPerMultiprocessor = 0;
};

/// A binary that can be loaded into any context of its GPU.
///
/// What is loaded stays, since a CUDA graph may refer to it for as long as the process lives. So that a kernel which is
/// defined again and again takes no more memory, equal binaries share it.
class GpuModule {
 public:
  explicit GpuModule(GpuBinary binary);

  const GpuBinary& binary() const { return binary_; }

  /// Loads it into the current context, unless it is there. Throws the Error "assembler-failed" if the driver refuses
  /// the code.
  LoadedFunction function() const;

 private:
  LoadedFunction load() const;

  GpuBinary binary_;
  std::string digest_;
};

}  // namespace despina::runtime
