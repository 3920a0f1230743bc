#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "despina/host.h"
#include "support/source.h"

namespace despina::frontend {

namespace file {
class Project;
}

/// A Python file, read without running it. A kernel sees its names as Python would leave them on importing it, or is
/// refused for one that the compiler cannot work out.
class KernelFile {
 public:
  /// These throw Error if the file cannot be read or parsed.
  explicit KernelFile(SourceFile source);
  static KernelFile open(const std::string& path);

  /// The functions marked `jit`, in order.
  const std::vector<std::string>& kernelNames() const;
  /// Throws Error, listing the kernels, if there is none of that name. The result may outlive this object.
  std::shared_ptr<const Host> kernel(std::string_view name) const;

 private:
  std::shared_ptr<const file::Project> project_;
};

}  // namespace despina::frontend
