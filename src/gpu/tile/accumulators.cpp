#include "gpu/tile/accumulators.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

namespace {

/// Whether every dot in the loop takes both operands from shared memory, and only adds to a carried sum.
bool onlyAccumulates(const TileKernel& tile, OpId loop) {
  return std::ranges::all_of(tile.kernel.dots, [&](OpId dot) {
    if (!tile.kernel.structure.isWithin(dot, loop)) return true;
    return tile.kernel.loopOf(dot) == loop && tile.isWgmma(dot) && carriedAccumulator(tile, dot) != kNoValue &&
           tile.plan.dots.at(dot).left.buffer >= 0;
  });
}

bool followsWgmma(const TileKernel& tile, ValueId value, BlockId block) {
  const OpId dot = tile.kernel.dotBehind(value);
  return dot != kNoOp && tile.isWgmma(dot) && tile.kernel.structure.blockOf(dot) == block;
}

bool isCarriedInTensorMemory(const TileKernel& tile, OpId dot) {
  const OpId loop = tile.kernel.loopOf(dot);
  const TensorMemoryPlan& memory = tile.plan.tensorMemory;
  const int home = tile.plan.dots.at(dot).sumsBuffer();
  return loop != kNoOp && std::ranges::any_of(tile.kernel.fn.op(loop).results,
                                              [&](ValueId result) { return memory.homeOf(result) == home; });
}

}  // namespace

ValueId carriedAccumulator(const TileKernel& tile, OpId dot) {
  const AnalyzedKernel& kernel = tile.kernel;
  const Function& fn = kernel.fn;
  const Block& block = fn.block(kernel.structure.blockOf(dot));
  const std::vector<analysis::Use>& uses = kernel.structure.uses(fn.op(dot).result());
  if (kernel.loopOf(dot) == kNoOp || uses.size() != 1 || uses[0].op != block.ops.back()) return kNoValue;
  const ValueId argument = block.arguments[uses[0].operand + 1];
  if (tile.layouts.of(argument) != tile.plan.dots.at(dot).accumulator) return kNoValue;
  for (const analysis::Use use : kernel.structure.uses(argument)) {
    const bool isAddend = use.op == dot && fn.op(dot).lhs() != argument && fn.op(dot).rhs() != argument;
    // Integer arithmetic is folded register by register, so its result may be in the very registers of its operand.
    const bool copies = info(fn.op(use.op).kind).family == Family::Arithmetic && isFloat(fn.dtype(argument));
    if (!isAddend && !(copies && kernel.comesBefore(use.op, dot))) return kNoValue;
  }
  return argument;
}

ValueId spentAccumulator(const TileKernel& tile, OpId dot) {
  const AnalyzedKernel& kernel = tile.kernel;
  const ValueId sum = kernel.fn.op(dot).accumulator();
  const bool isArgument = !kernel.fn.definer(sum) && kernel.structure.blockOf(sum) == kernel.structure.blockOf(dot);
  if (kernel.loopOf(dot) == kNoOp || !isArgument || kernel.structure.uses(sum).size() != 1) return kNoValue;
  return tile.layouts.of(sum) == tile.plan.dots.at(dot).accumulator ? sum : kNoValue;
}

bool canStayInFlight(const TileKernel& tile, OpId dot) {
  const bool isWgmma = tile.isWgmma(dot);
  if (isWgmma ? carriedAccumulator(tile, dot) == kNoValue : !isCarriedInTensorMemory(tile, dot)) return false;
  const AnalyzedKernel& kernel = tile.kernel;
  const BlockId block = kernel.structure.blockOf(dot);
  const DotPlan& plan = tile.plan.dots.at(dot);
  for (const int number : {plan.left.buffer, plan.right.buffer}) {
    if (number < 0) continue;
    const Buffer& buffer = tile.plan.buffers[number];
    if (kernel.structure.blockOf(buffer.value) != block) continue;
    if (buffer.feed == Feed::Registers || tile.plan.rings[buffer.ring].slots < 2) return false;
    // That takes one more barrier, which pays only if the loop never waits for a result.
    if (isWgmma && buffer.feed == Feed::AsyncCopy && !onlyAccumulates(tile, kernel.loopOf(dot))) return false;
  }
  // An operand in registers is overwritten in the next iteration, which is safe only after waiting for another dot.
  return !isWgmma || plan.left.buffer >= 0 || followsWgmma(tile, plan.left.value, block);
}

bool occupies(const Plan& plan, OpId dot, bool isPrevious, int tensorBuffer) {
  return plan.dots.at(dot).touches(tensorBuffer) && (!isPrevious || plan.tensorMemory.buffers[tensorBuffer].slots == 1);
}

}  // namespace despina::gpu
