#include "gpu/lower/dots.h"

#include <utility>

#include "gpu/plan/dots.h"
#include "gpu/thread/arithmetic.h"
#include "gpu/thread/cast.h"

namespace despina::gpu {

using namespace ir;

namespace {

void addFmaStep(Module& module, DType sumType, const Factor& left, const Factor& right, int depth, Tile& sum) {
  for (int reg = 0; reg < sum.elements.size(); ++reg) {
    const auto widened = [&](const Factor& factor) {
      const Operand element = factor.element(factor.indexOf(sum.layout.indexOf(reg), depth));
      return cast(module, factor.dtype, sumType, {element})[0];
    };
    Operand& total = sum.elements[reg];
    if (isFloat(sumType)) {
      total = applyArithmetic(module, OpKind::Fma, sumType, {widened(left), widened(right), total});
    } else {
      const Operand product = applyArithmetic(module, OpKind::Mul, sumType, {widened(left), widened(right)});
      total = applyArithmetic(module, OpKind::Add, sumType, {total, product});
    }
  }
}

}  // namespace

Factor::Factor(Role& role, const Buffers& buffers, OpId dot, const DotPlan::Side& side)
    : side(side),
      dtype(role.fn.dtype(side.value)),
      threads_(role.threads),
      fromResult_(resultToSide(role.fn.shape(role.fn.op(dot).result()), role.fn.shape(side.value), side)),
      depthBits_(axisBits(role.fn.shape(side.value), side.depthAxis)) {
  if (isInRegisters()) {
    registers_ = role.get(side.value, side.fragments);
  } else {
    shared_ = buffers.tile(side.buffer);
    shared_.offsets.bits = shared_.offsets(side.toBuffer.bits);
  }
}

void Factor::fetch(int depth, int step) {
  if (isInRegisters() || std::exchange(fetched_, depth) == depth) return;
  const Layout slice = side.fragments.without(span(Bits(depthBits_.begin() + log2(step), depthBits_.end())));
  registers_ = readShared(threads_, shared_, slice, combine(depthBits_, depth));
}

Operands Factor::fragment(uint32_t index, int count) const {
  Operands elements;
  for (int reg = 0; reg < count; ++reg) elements.push_back(element(index ^ side.fragments.indexOf(reg)));
  return elements;
}

Tile lowerFmaDot(Role& role, const Buffers& buffers, OpId dot) {
  const DotPlan& plan = role.plan.dots.at(dot);
  const DType sumType = role.fn.dtype(role.fn.op(dot).result());
  Tile sum = role.get(role.fn.op(dot).accumulator(), plan.accumulator);
  Factor left(role, buffers, dot, plan.left);
  Factor right(role, buffers, dot, plan.right);
  for (int depth = 0; depth < left.depth(); depth += plan.depthStep) {
    left.fetch(depth, plan.depthStep);
    right.fetch(depth, plan.depthStep);
    for (int i = 0; i < plan.depthStep; ++i) addFmaStep(role.threads.module, sumType, left, right, depth + i, sum);
  }
  return sum;
}

}  // namespace despina::gpu
