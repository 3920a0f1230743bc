#pragma once

#include <set>

#include "gpu/analysis/kernel.h"

// A load's slice is all that its address and mask are computed from. Whoever runs the load early, or in other threads,
// rematerialises that.

namespace despina::gpu {

/// Whether the operation can be computed again, in any layout, by threads that share nothing.
bool isRematerializable(const ir::Op& op);

/// Whether the operands of a load in a `for` loop can be had for any iteration, given only that iteration's number.
bool isAddressableAhead(const AnalyzedKernel& kernel, ir::OpId load);

/// Whether they can be had for one iteration after another, ahead of the loop itself. They may then depend on
/// recurrences too: scalars that the loop carries, such as an offset whose steps are read from memory.
bool isAddressableInTurn(const AnalyzedKernel& kernel, ir::OpId load);
/// The loop's arguments for those.
ir::Values recurrencesOf(const AnalyzedKernel& kernel, ir::OpId load);

/// Whether they can be had at the top of the load's block, without waiting for memory.
bool isAddressableAtTop(const AnalyzedKernel& kernel, ir::OpId load);

/// Whether its address or mask depends on another load of the same block, as in a gather.
bool hasIndexLoads(const AnalyzedKernel& kernel, ir::OpId load);

/// All that the producer must compute to follow the kernel to some loads and find their addresses.
class ProducerSlice {
 public:
  explicit ProducerSlice(const AnalyzedKernel& kernel) : kernel_(&kernel) {}

  std::set<ir::ValueId> values;
  std::set<ir::OpId> control;

  /// Fails if the load depends on what only the consumers have.
  bool add(ir::OpId load);

 private:
  bool addAll(const ir::Values& all);
  bool addControl(ir::OpId id);
  bool addValue(ir::ValueId value);

  const AnalyzedKernel* kernel_;
};

}  // namespace despina::gpu
