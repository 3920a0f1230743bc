#pragma once

#include <string>
#include <vector>

#include "runtime/compile/pipeline.h"

namespace despina::runtime {

/// One plain C function that launches a compiled kernel, and needs nothing of Despina.
class CLauncher {
 public:
  /// `types` are those of the job's parameters, with what each pointer points to.
  CLauncher(const Job& job, std::vector<KernelType> types);

  std::string header() const;
  /// Holds the kernel's code too, as PTX or as assembly, and does not include the header.
  std::string source() const;

 private:
  std::string prototype() const;
  std::string promiseChecks() const;
  std::string cpuSource() const;
  std::string gpuSource() const;
  std::string spell(const gpu::LaunchExpression& expression) const;
  std::string encodeTensorMaps(const gpu::Program& program) const;

  const Job& job_;
  std::vector<KernelType> types_;
  std::vector<std::string> names_;
};

}  // namespace despina::runtime
