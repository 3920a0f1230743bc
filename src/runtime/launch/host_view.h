#pragma once

#include <vector>

#include "eval/eval.h"
#include "runtime/launch/call.h"

namespace despina::runtime {

/// A launch's arguments as the evaluator takes them.
class HostView {
 public:
  /// Its pointers are the launch's own, which for a GPU's memory will do only if nothing is read.
  explicit HostView(const Call& call);

  /// Waits for the stream, and points the arguments at copies of the GPU's memory.
  void copyFromGpu(void* stream);
  /// Leaves out what the kernel may not write.
  void copyBack();

  std::vector<uint64_t> values;
  std::vector<eval::Storage> storages;

 private:
  /// A stretch of a GPU's memory, and its copy on the host.
  struct Mirror {
    uint64_t begin;
    uint64_t end;
    bool isReadOnly;
    std::vector<std::byte> bytes;

    std::byte* onDevice() const { return reinterpret_cast<std::byte*>(begin); }
    /// Keeps the alignment of the original.
    std::byte* onHost() { return bytes.data() + (begin % 16); }
  };

  void planMirrors();

  const Call& call_;
  std::vector<Mirror> mirrors_;
};

}  // namespace despina::runtime
