#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "despina/host.h"
#include "support/source.h"

namespace despina::frontend {

/// A Python file, read without running it. Its imports of the language and of files beside it, its constants, and its
/// functions, named tuples and aggregates are found when a kernel asks for them; all else is ignored.
class KernelFile {
 public:
  /// These throw Error if the file cannot be read or parsed.
  explicit KernelFile(SourceFile source);
  static KernelFile open(const std::string& path);

  /// The functions marked `jit`, in order.
  std::vector<std::string> kernelNames() const;
  /// Throws Error, listing the kernels, if there is none of that name. The result may outlive this object.
  std::shared_ptr<const Host> kernel(std::string_view name) const;

 private:
  std::shared_ptr<const class FileModule> module_;
};

}  // namespace despina::frontend
