#pragma once

#include <functional>
#include <map>
#include <vector>

#include "analysis/integers.h"
#include "analysis/structure.h"
#include "gpu/analysis/access_pattern.h"
#include "ir/function.h"

namespace despina::gpu {

/// In a loop this short, what a pipeline costs to fill and to drain outweighs what it hides.
inline constexpr int kShortLoopIterations = 4;

/// A function that no longer changes, with the analyses that planning and lowering share.
class AnalyzedKernel {
 public:
  explicit AnalyzedKernel(const ir::Function& fn);
  AnalyzedKernel(const AnalyzedKernel&) = delete;
  AnalyzedKernel& operator=(const AnalyzedKernel&) = delete;

  const ir::Function& fn;
  const analysis::Structure structure;
  /// Mutable since it works its answers out on demand.
  mutable analysis::Integers integers;
  /// In program order.
  std::vector<ir::OpId> accesses;
  std::vector<ir::OpId> dots;

  const AccessPattern& patternOf(ir::OpId access) const;
  bool mayOverlap(ir::OpId first, ir::OpId second) const;
  /// Whether the load gives the same values whenever it runs, within `scope` or, by default, the whole kernel.
  bool isStable(ir::OpId load, ir::OpId scope = ir::kNoOp) const;
  /// Whether it does so from the start of the kernel until `loop` has ended, and so needs no barrier before it.
  bool isStableThrough(ir::OpId load, ir::OpId loop) const;
  /// Whether programs may depend on each other's progress, or on the order in which they run.
  bool programsInteract() const;
  /// Whether inline PTX could tell which threads and blocks run the kernel, and when: it is impure, or reads a special
  /// register. Such a kernel gets just those that it asked for.
  bool observesSchedule() const { return observesSchedule_; }
  /// The most iterations that a `for` loop can have.
  int64_t mostIterations(ir::OpId loop) const { return integers.range(fn.op(loop).tripCount()).high; }
  /// The first argument of a `for` loop's body.
  ir::ValueId iterationOf(ir::OpId loop) const { return fn.block(fn.op(loop).regions[0]).arguments[0]; }

  /// Whether it is an `if` that only computes in registers, with no dots.
  bool isPlainBranch(ir::OpId op) const;
  /// Its operands, and those of all operations in its regions.
  ir::Values inputsOf(ir::OpId op) const;

  /// The operations that the value is computed from, each after its operands. Regions are not looked into.
  std::vector<ir::OpId> operationsBehind(ir::ValueId value) const;
  /// Whether a program id is among them.
  bool variesWithProgram(ir::ValueId value) const { return variesWithProgram_[value]; }
  /// The `dot` that the value is made from by element-wise steps and plain branches, or kNoOp.
  ir::OpId dotBehind(ir::ValueId value) const;

  /// The operation of `block` that is `op` or contains it.
  ir::OpId ancestorIn(ir::BlockId block, ir::OpId op) const;
  /// Whether `op` is, or lies within, an earlier operation of `other`'s block.
  bool comesBefore(ir::OpId op, ir::OpId other) const;
  bool hasDotWithin(ir::OpId op) const;
  /// The innermost loop that repeats the operation within one program, or kNoOp.
  ir::OpId innermostLoop(ir::OpId op) const;
  bool repeatsInProgram(ir::OpId op) const { return innermostLoop(op) != ir::kNoOp; }
  /// The `for` loop whose body lists `op`, or kNoOp.
  ir::OpId loopOf(ir::OpId op) const;

 private:
  bool isStableAmong(ir::OpId load, const std::function<bool(ir::OpId)>& counts) const;
  /// Whether the operation may run before the loop has ended for the last time.
  bool mayPrecedeEnd(ir::OpId op, ir::OpId loop) const;

  IdMap<ir::ValueId, bool> variesWithProgram_;
  mutable std::map<ir::OpId, AccessPattern> patterns_;
  /// The accesses that are not loads, and whatever may wait for another program.
  std::vector<ir::OpId> writes_;
  std::vector<ir::OpId> waits_;
  bool observesSchedule_ = false;
};

int64_t bytesOf(const ir::Function& fn, ir::ValueId tile);

/// Whether the operation only gives its operand's elements another order or shape.
bool isAlias(const ir::Function& fn, const ir::Op& op);

/// Whether one thread makes the access for all that hold the element, so that they agree on what was there: an atomic,
/// or a volatile load of a scalar.
bool isAtomicAccess(const ir::Function& fn, const ir::Op& op);

}  // namespace despina::gpu
