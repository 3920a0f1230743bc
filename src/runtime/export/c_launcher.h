#pragma once

#include <string>
#include <vector>

#include "runtime/export/variant.h"

namespace despina::runtime {

/// One plain C function that launches a kernel of one signature, and needs nothing of Despina.
class CLauncher {
 public:
  /// `types` are those of the job's parameters, with what each pointer points to. If `name` is empty, the function is
  /// named after the kernel.
  CLauncher(const Job& job, std::vector<KernelType> types, std::string_view name);

  std::string header() const;
  /// Holds the variants' code too, and does not include the header.
  std::string source(const std::vector<CVariant>& variants) const;

 private:
  std::string prototype() const;

  const Job& job_;
  std::vector<KernelType> types_;
  std::string name_;
  std::vector<std::string> parameterNames_;
};

}  // namespace despina::runtime
