#include "gpu/nvidia/wgmma.h"

#include "gpu/lower/dots.h"
#include "gpu/nvidia/ptx.h"
#include "gpu/plan/dots.h"
#include "gpu/thread/pack.h"

namespace despina::gpu::nvidia {

using namespace ir;

namespace {

Panels panelsAsRead(const Role& role, const DotPlan::Side& side) {
  const Type& type = role.fn.type(side.value);
  return {type.shape, majorAxis(role.fn, role.plan, side).value_or(side.depthAxis), byteSize(type.dtype)};
}

bool isTransposed(const Role& role, const DotPlan::Side& side) {
  return majorAxis(role.fn, role.plan, side) == side.ownAxis;
}

/// The operand for this warpgroup's part that starts at `index`: four registers, or a matrix descriptor.
Ptx wgmmaOperand(Role& role, const Factor& factor, uint32_t index) {
  Code& code = role.code;
  if (factor.isInRegisters())
    return Ptx("{}", code.inRegisters(pack(code, factor.dtype, factor.fragment(index, 16 / byteSize(factor.dtype)))));
  Bits groups = panelsAsRead(role, factor.side).plainOffsets()(factor.side.fragments.warps);
  std::fill_n(groups.begin(), log2(kWarpsPerGroup), 0);
  const Operand base = code.add(factor.bufferAddress(), role.threads.spreadUniformly(groups));
  return Ptx("{}", matrixDescriptor(role, factor.side, base, index));
}

}  // namespace

Operand matrixDescriptor(Role& role, const DotPlan::Side& side, Operand base, uint32_t index) {
  Code& code = role.code;
  const Panels panels = panelsAsRead(role, side);
  // All fields count 16 bytes: the start, the distance between panels, that between groups of 8 rows; then a version,
  // and the swizzle.
  const int64_t panelStride =
      panels.innerAxis == side.ownAxis ? int64_t{panels.rowCount()} * panels.rowBytes() / 16 : 1;
  const int64_t version = role.plan.strategy.allowsTcgen05 ? 1 : 0;
  const int64_t swizzle = 8 - log2(panels.rowBytes());
  const Operand start = code.bitAnd(code.shift(base, -4), imm(0x3FFF));
  const Operands words{code.add(start, imm((panelStride << 16) + panels.plainOffsets()(index) / 16)),
                       imm(8 * panels.rowBytes() / 16 + (version << 14) + (swizzle << 30))};
  return unpack(code, DType::U64, words, 1)[0];
}

Tile issueWgmma(Role& role, const Buffers& buffers, OpId dot) {
  Code& code = role.code;
  const Op& op = role.fn.op(dot);
  const DotPlan& plan = role.plan.dots.at(dot);
  const Factor left(role, buffers, dot, plan.left);
  const Factor right(role, buffers, dot, plan.right);

  const bool startsAtZero = role.fn.constantBits(op.accumulator()) == 0;
  const auto inPlace = role.tileKernel.accumulators.find(dot);
  Tile sum = inPlace != role.tileKernel.accumulators.end()
                 ? role.get(inPlace->second, plan.accumulator)
                 : Tile{plan.accumulator, freshWords(code, 4 * plan.accumulator.registerCount())};
  if (!startsAtZero) {
    const Tile initial = role.get(op.accumulator(), plan.accumulator);
    for (size_t i = 0; i < sum.elements.size(); ++i) code.assign(sum.elements[i], initial.elements[i]);
  }

  const uint32_t columnBits = span(axisBits(role.fn.shape(op.result()), plan.right.ownAxis));
  const int columns = std::min(plan.accumulator.without(~columnBits).registerCount() * 4, role.registers.mostColumns());
  const size_t perInstruction = columns / 2;
  const std::string opcode =
      format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{}", columns, plan.depthStep,
             suffixOf(role.fn.dtype(op.result())), operandType(left.dtype), operandType(right.dtype));
  role.threads.module.noteInstruction(dot, opcode);
  std::string flags = isFloat(left.dtype) ? ", 1, 1" : "";
  if (byteSize(left.dtype) == 2) {
    flags += left.isInRegisters() ? "" : format(", {:d}", isTransposed(role, plan.left));
    flags += format(", {:d}", isTransposed(role, plan.right));
  }

  // All operands are made ready first: a register may not change between the fence and its instruction.
  std::vector<Ptx> instructions;
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    for (size_t reg = 0; reg < sum.elements.size(); reg += perInstruction) {
      const uint32_t index = sum.layout.indexOf(static_cast<int>(reg));
      const Operands sums = code.inRegisters({&sum.elements[reg], perInstruction});
      const Ptx a = wgmmaOperand(role, left, left.indexOf(index, depth));
      const Ptx b = wgmmaOperand(role, right, right.indexOf(index, depth));
      const Operand accumulates = code.inRegister(truth(depth > 0 || !startsAtZero));
      instructions.emplace_back("{} {}, {}, {}, {}{}", opcode, sums, a, b, accumulates, flags);
    }
  }
  emit(code, "wgmma.fence.sync.aligned");
  for (const Ptx& each : instructions) code.append(each.instruction());
  emit(code, "wgmma.commit_group.sync.aligned");
  code.clobber(sum.elements);
  return sum;
}

}  // namespace despina::gpu::nvidia
