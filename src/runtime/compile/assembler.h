#pragma once

#include <optional>
#include <string>

#include "gpu/gpu.h"

namespace despina::runtime {

using gpu::Assembly;

/// NVIDIA's `ptxas`, set to make code for one chip. It needs no GPU, and many may run at once.
///
/// The driver's loader assembles PTX just as well, but only one kernel at a time. Its linker works in parallel, but
/// makes relocatable code. That ignores `setmaxnreg`, and took 167 registers for a layer norm that needs 95.
class Assembler {
 public:
  /// The one that `findTool` gives.
  static std::optional<Assembler> find(int architecture);

  /// Throws the Error "assembler-failed".
  Assembly assemble(const gpu::Program& program) const;
  /// For code that the driver can assemble instead, as it must if `ptxas` is too old or has no room for its files.
  /// The driver reports a fault that is the PTX's own. Throws only for a `ptxas` that cannot be run.
  std::optional<Assembly> tryAssembling(const gpu::Program& program) const;

  /// For cache keys: it changes with the chip, and when the program is replaced.
  const std::string& identity() const { return identity_; }

 private:
  Assembler(std::string path, int architecture);

  std::string path_;
  std::string target_;
  std::string identity_;
};

}  // namespace despina::runtime
