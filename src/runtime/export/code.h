#pragma once

#include <string>

#include "runtime/compile/pipeline.h"

// One job's machine code and launch recipe, as C for the runtime in c/.

namespace despina::runtime {

struct CodeInC {
  /// Equal for equal code, so that variants can share it.
  std::string name;
  /// Defines `name` as a `despina_cpu_code` or a `despina_gpu_code`.
  std::string definitions;
  /// Of two targets that a machine can run, the one of higher rank is the faster.
  int rank = 0;

  // On a CPU.
  /// A condition of the preprocessor, outside which the code does not assemble.
  std::string guard;
  /// Defines the `despina_processor` that the code refers to.
  std::string processor;

  // On a GPU.
  size_t tensorMaps = 0;
};

/// `owner` keeps the symbols apart from those of the same code in another file. Throws Error for what C cannot run.
CodeInC cpuCodeInC(const Job& job, std::string_view owner);
CodeInC gpuCodeInC(const Job& job);

}  // namespace despina::runtime
