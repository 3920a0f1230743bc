#pragma once

#include <optional>

#include "gpu/analysis/kernel.h"
#include "gpu/gpu.h"

namespace despina::gpu {

inline LaunchExpression fixed(int64_t value) { return {LaunchExpression::Kind::Constant, value}; }

/// Follows a scalar back to the parameters. Narrow arithmetic is taken not to wrap, since a size that did would be of
/// no use.
class LaunchReader {
 public:
  explicit LaunchReader(const AnalyzedKernel& kernel) : kernel_(kernel), fn_(kernel.fn) {}

  std::optional<LaunchExpression> read(const analysis::Polynomial& polynomial) const;
  std::optional<LaunchExpression> read(ir::ValueId symbol) const;
  bool isNonNegative(const LaunchExpression& expression) const;

 private:
  const AnalyzedKernel& kernel_;
  const ir::Function& fn_;
};

}  // namespace despina::gpu
