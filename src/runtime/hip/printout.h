#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "gpu/gpu.h"

namespace despina::runtime::hip {

/// The pinned memory in which one launch records what it prints.
class Printout {
 public:
  Printout();

  /// The kernel's last argument.
  gpu::PrintBuffer* buffer() const { return buffer_.get(); }

  /// Words the records on standard output. The launch must have ended.
  void print(std::string_view kernel, std::span<const gpu::PrintSite> sites) const;

 private:
  std::shared_ptr<gpu::PrintBuffer> buffer_;
};

}  // namespace despina::runtime::hip
