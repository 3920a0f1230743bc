#pragma once

#include <vector>

#include "analysis/integers.h"
#include "analysis/structure.h"
#include "ir/function.h"

namespace despina::gpu {

/// A function that no longer changes, with the analyses that planning and lowering share.
class Kernel {
 public:
  explicit Kernel(const ir::Function& fn);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const ir::Function& fn;
  const analysis::Structure structure;
  /// Mutable since it works its answers out on demand.
  mutable analysis::Integers integers;
  /// In program order.
  std::vector<ir::OpId> accesses;
  std::vector<ir::OpId> dots;

  bool mayOverlap(ir::OpId first, ir::OpId second) const;
  /// Whether the load gives the same values whenever it runs, within `scope` or, by default, the whole kernel.
  bool isStable(ir::OpId load, ir::OpId scope = ir::kNoOp) const;
  /// Whether programs may depend on each other's progress, or on the order in which they run.
  bool programsInteract() const;

  /// Whether it is an `if` that only computes in registers, with no products.
  bool isPlainBranch(ir::OpId op) const;
  /// Its operands, and those of all operations in its regions.
  ir::Values inputsOf(ir::OpId op) const;

  /// The operations that the value is computed from, each after its operands. Regions are not looked into.
  std::vector<ir::OpId> operationsBehind(ir::ValueId value) const;
  /// Whether a program id is among them.
  bool variesWithProgram(ir::ValueId value) const { return variesWithProgram_[value]; }
  /// The `dot` that the value is made from by element-wise steps, or kNoOp.
  ir::OpId dotBehind(ir::ValueId value) const;

  /// The operation of `block` that is `op` or contains it.
  ir::OpId ancestorIn(ir::BlockId block, ir::OpId op) const;
  /// Whether one program may run the operation more than once.
  bool repeatsInProgram(ir::OpId op) const;
  /// The `for` loop whose body lists `op`, or kNoOp.
  ir::OpId loopOf(ir::OpId op) const;

 private:
  IdMap<ir::ValueId, bool> variesWithProgram_;
};

}  // namespace despina::gpu
