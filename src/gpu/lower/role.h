#pragma once

#include <map>
#include <vector>

#include "gpu/lower/threads.h"
#include "gpu/plan/registers.h"
#include "gpu/tile/tile_kernel.h"

namespace despina::gpu {

/// One role's view of the kernel's values while its code is being written.
///
/// A value that an operation has computed in place is *bound*, and can be had in its own layout and in those that it
/// has been converted to. Any other value is rematerialised, from its operands, in the layout that asks.
class Role {
 public:
  Role(const TileKernel& tileKernel, const RoleProgram& program, Registers registers, Threads& threads);

  const TileKernel& tileKernel;
  const RoleProgram& program;
  const AnalyzedKernel& kernel;
  const ir::Function& fn;
  const Plan& plan;
  const Layouts& layouts;
  const Registers registers;
  Threads& threads;
  Code& code;

  Tile get(ir::ValueId value, const Layout& layout);
  Operand scalar(ir::ValueId value) { return get(value, Layout::scalar(threads.shape)).elements[0]; }
  /// The same in a register that `Code::floatOut` can take as far out as the value's own block.
  Operand steadyScalar(ir::ValueId value);
  /// For the rest of the current scope.
  void bind(ir::ValueId value, const Tile& tile);
  void bind(ir::ValueId value, Operand scalar) { bind(value, {Layout::scalar(threads.shape), {scalar}}); }

  /// Gives a value in one more layout.
  void supply(ir::ValueId value, const Tile& copy) { remember(value, copy, false); }

  /// The address of an operation's scratch memory, if it has any.
  Operand scratchOf(ir::OpId id);

  /// Writes `body` for the iteration of a `for` loop that is `distance` after `iteration`, if there is one. Whatever it
  /// needs of the loop's values is rematerialised.
  void atIteration(ir::OpId loop, Operand iteration, int distance, const Code::Body& body);
  /// The same with no branch. `body` is told whether there is one, and may touch memory only then.
  void speculateIteration(ir::OpId loop, Operand iteration, int distance, const std::function<void(Operand)>& body);
  /// The number of a `for` loop's first iteration.
  Operand firstIteration(ir::OpId loop) const { return immediate(kindOf(fn.dtype(kernel.iterationOf(loop))), 0); }

  /// Computes the one result of a source, a view, a reshape, an element-wise operation or a load.
  Tile compute(ir::OpId id, const Layout& layout);

  /// Says that the code of `block` goes into the current scope.
  void enter(ir::BlockId block) { depths_[block] = code.depth(); }

  /// For a producer: what the other block of its cluster has at the same point of the program.
  Operand partnersScalar(ir::ValueId value);

 private:
  struct Entry {
    Code::ScopeId scope;
    Tile tile;
    bool isBound;
    bool isPartners;
  };

  bool wantsPartners(ir::ValueId value) const { return isPartner_ && kernel.variesWithProgram(value); }
  Operand hasIteration(ir::OpId loop, Operand iteration, int distance);
  void asIteration(ir::OpId loop, Operand iteration, int distance, const Code::Body& body);
  void remember(ir::ValueId value, const Tile& tile, bool isBound);

  IdMap<ir::ValueId, std::vector<Entry>> entries_;
  IdMap<ir::BlockId, int> depths_;
  /// While another iteration of this loop is being computed, what outer scopes know of its values is hidden.
  ir::OpId otherIterationsLoop_ = ir::kNoOp;
  int otherIterationsDepth_ = 0;
  bool isPartner_ = false;
};

}  // namespace despina::gpu
