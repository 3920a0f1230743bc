#pragma once

#include <string>
#include <string_view>

#include "gpu/gpu.h"

namespace despina::runtime {

/// An assembled kernel, and how to launch it.
struct GpuBinary {
  gpu::Program program;
  /// A cubin or a code object. It is empty if there was no `ptxas`; a GpuModule is then given the PTX here.
  std::string image;
  /// For each thread, as the assembler counted them; 0 if there was none.
  int registers = 0;
  int spilledBytes = 0;
};

/// For the disk cache, whose entries only the build that wrote them reads.
std::string serialize(GpuBinary binary);
GpuBinary deserialize(std::string_view bytes);

}  // namespace despina::runtime
