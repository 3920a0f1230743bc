#pragma once

#include <map>
#include <vector>

#include "gpu/lower/threads.h"
#include "gpu/plan/registers.h"
#include "gpu/plan/schedule.h"

namespace despina::gpu {

/// One role's view of the kernel's values while its code is being written.
///
/// A value that a step has computed is *bound*, and is converted when another layout asks for it. Any other value is
/// computed on demand, from its operands, in the layout that asks. That is how index arithmetic is recomputed rather
/// than moved, and how the producer and the prefetcher find addresses without a program of their own for it.
class Role {
 public:
  Role(const Kernel& kernel, const Plan& plan, const Layouts& layouts, Registers registers, Threads& threads);

  const Kernel& kernel;
  const ir::Function& fn;
  const Plan& plan;
  const Layouts& layouts;
  const Registers registers;
  Threads& threads;
  Code& code;

  Tile get(ir::ValueId value, const Layout& layout);
  Operand scalar(ir::ValueId value) { return get(value, Layout::scalar(threads.warps)).elements[0]; }
  /// The same in a register that `Code::floatOut` can take as far out as the value's own block.
  Operand steadyScalar(ir::ValueId value);
  /// For the rest of the current scope.
  void bind(ir::ValueId value, Tile tile);
  void bind(ir::ValueId value, Operand scalar) { bind(value, {Layout::scalar(threads.warps), {scalar}}); }

  /// Computes the one result of a source, a view, a reshape, an element-wise operation or a load.
  Tile compute(ir::OpId id, const Layout& layout);

  /// Says that the code of `block` goes into the current scope.
  void enter(ir::BlockId block) { depths_[block] = code.depth(); }

  /// For a producer: what the other block of its cluster has at the same point of the program.
  Operand partnersScalar(ir::ValueId value);

  const AccessPattern& patternOf(ir::OpId access);

 private:
  struct Entry {
    Code::ScopeId scope;
    Tile tile;
    bool isBound;
    bool isPartners;
  };

  bool wantsPartners(ir::ValueId value) const { return isPartner_ && kernel.variesWithProgram(value); }
  Tile convertBound(ir::ValueId value, const Entry& entry, const Layout& layout);
  void remember(ir::ValueId value, const Tile& tile, bool isBound);

  IdMap<ir::ValueId, std::vector<Entry>> entries_;
  IdMap<ir::BlockId, int> depths_;
  std::map<ir::OpId, AccessPattern> patterns_;
  bool isPartner_ = false;
};

}  // namespace despina::gpu
