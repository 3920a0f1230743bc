#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "despina/export.h"
#include "despina/kernel.h"

// Compiling apart from launching. Nothing here needs a device, a driver or a context.

namespace despina {

/// The code of one specialisation and the recipe for launching it, as plain data that can go to another process.
struct Artifact {
  /// Names the specialisation and the build, whichever `ptxas` assembled the code.
  std::string origin;
  std::string contents;
  /// The symbol to launch, on a GPU.
  std::string entry;
  /// For each block on a GPU, and 0 on a CPU.
  int threads = 0;
  int sharedBytes = 0;
};

struct MemoryUse {
  bool reads = false;
  bool writes = false;
};

/// A kernel with all decided that its code depends on: the arguments' types and facts, the target and the options.
class DESPINA_API Specialization {
 public:
  /// That which a launch with these arguments would get. Their memory is not touched, and need not exist.
  /// `target` is a GPU such as "sm_90" or "gfx942", or "cpu" for this machine's. `codeName` is as in LaunchOptions.
  Specialization(const Kernel& kernel, std::span<const Argument> arguments, std::string_view target,
                 const CompileOptions& options = {}, std::string_view codeName = {});

  /// These two are as in CompiledKernel.
  std::string hash() const;
  std::map<std::string, std::string> forms() const;

  /// For each of the kernel's parameters, what may be done to its tensors. An access through an address of unknown
  /// origin counts for all of them.
  const std::vector<MemoryUse>& memoryUses() const;

  /// Takes the code from the disk cache if it can, and otherwise leaves it there.
  Artifact compile() const;
  /// The cubin or the code object in an artifact, or nothing if there was no `ptxas`. Only standalone code may be
  /// launched from it.
  static std::string binaryOf(const Artifact& artifact);
  /// Leaves code from another process in the disk cache, so that a launch only loads it. An artifact of any other
  /// specialisation is ignored.
  void adopt(const Artifact& artifact) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace despina
