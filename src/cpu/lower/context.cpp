#include "cpu/lower/context.h"

#include <algorithm>
#include <cstddef>

#include "cpu/machine/arithmetic.h"
#include "cpu/machine/convert.h"
#include "cpu/run/frame.h"
#include "ir/cases.h"
#include "ir/math_call.h"
#include "support/check.h"
#include "support/format.h"

namespace despina::cpu {

using namespace ir;

Context::Context(const Function& fn, Module& module)
    : fn(fn),
      structure(fn),
      order(fn, structure),
      tails(fn, order),
      demand(fn, structure, order, tails),
      fusion(fn, structure, order),
      prefetchPlan(planPrefetching(fn, order, fusion)),
      target(module.target),
      code(module),
      frame(code.parameter(Kind::Pointer)),
      arenaBase(code.parameter(Kind::Pointer, "noalias")) {
  for (size_t axis = 0; axis < 3; ++axis) {
    programId_.push_back(frameMember(Kind::I32, offsetof(Frame, program) + axis * sizeof(int32_t)));
    gridSize_.push_back(frameMember(Kind::I32, offsetof(Frame, grid) + axis * sizeof(int32_t)));
  }
  const Reg arguments = frameMember(Kind::Pointer, offsetof(Frame, arguments));
  for (const ValueId parameter : fn.block(Function::body()).arguments) {
    const Reg bits = code.load(Kind::I64, 1, code.advance(arguments, manifest.parameterCount++, sizeof(uint64_t)));
    bind(parameter, fromBits(code, bits, fn.dtype(parameter)));
  }
}

Reg Context::scalar(ValueId value) {
  // The bound of a tile's needed part may come from a region that has been left, where its register is no use.
  const std::vector<OpId>& home = fn.block(structure.blockOf(value)).ops;
  const bool isInScope = order.position(home.front()) <= position && position <= order.position(home.back());
  if (const std::optional<Reg>& known = scalars_[value]; known && isInScope) return *known;
  Scalars none;
  return scalarAssuming(value, none);
}

Reg Context::scalarAssuming(ValueId value, Scalars& assumed) {
  if (const auto found = assumed.find(value); found != assumed.end()) return found->second;
  const Op* op = fn.definer(value);
  if (!op || !isScalarArithmetic(fn, *op)) {
    const std::optional<Reg>& known = scalars_[value];
    if (!known) internalError("a scalar is needed before it exists");
    return *known;
  }
  Regs operands;
  for (const ValueId operand : op->operands) operands.push_back(scalarAssuming(operand, assumed));
  return assumed[value] = compute(*op, operands);
}

Reg Context::compute(const Op& op, const Regs& operands) {
  switch (op.kind) {
    case OpKind::Constant: return constant(fn.dtype(op.result()), op.bits());
    case OpKind::ProgramId: return programId_[op.grid().axis];
    case OpKind::NumPrograms: return gridSize_[op.grid().axis];
    case DESPINA_ELEMENTWISE: {
      if (op.kind != OpKind::Math) return cpu::compute(code, fn, op, operands);
      const std::optional<Reg> inlined = inlineMath(code, fn, op, operands);
      return inlined ? *inlined : callMath(op, operands);
    }
    case OpKind::Iota:
    case DESPINA_FAMILIES(Shape, Schedule): break;
  }
  internalError("not an operation on elements");
}

Reg Context::nextProgramId(int axis) {
  Reg carries = Reg::boolean(true);
  Reg next;
  for (int each = 0; each <= axis; ++each) {
    next = code.add(programId_[each], code.resize(carries, Kind::I32, false));
    carries = code.equal(next, gridSize_[each]);
  }
  return code.select(carries, 0, next);
}

Reg Context::callMath(const Op& op, const Regs& operands) {
  if (!MathCall::of(fn, op)) {
    throw Error(fn.diagnose(op.location, "unsupported", format("'{}' is not available on the CPU", op.math().text)));
  }
  const auto site = static_cast<int64_t>(manifest.maths.size());
  Manifest::Math& math = manifest.maths.emplace_back(Manifest::Math{op.math().text, fn.dtype(op.result())});
  int lanes = 1;
  for (const Reg& operand : operands) lanes = std::max(lanes, operand.lanes);
  const int bytesEach = lanes * static_cast<int>(sizeof(uint64_t));
  const Reg bits = code.stackSpace(bytesEach * static_cast<int>(operands.size()));
  for (int i = 0; i < operands.size(); ++i) {
    math.operands.push_back(fn.dtype(op.operands[i]));
    code.store(code.spread(toBits(code, operands[i]), lanes), code.advance(bits, i, bytesEach));
  }
  code.call(frameMember(Kind::Pointer, offsetof(Frame, math)).name, {frame, site, lanes, bits});
  return fromBits(code, code.load(Kind::I64, lanes, bits), math.result);
}

const Buffer* Context::buffer(ValueId tile) const {
  const std::optional<Buffer>& found = buffers_[tile];
  return found ? &*found : nullptr;
}

Buffer Context::homeOf(ValueId result) {
  const std::optional<Buffer>& home = homes_[result];
  return home ? *home : allocate(fn.type(result), fusion.lastRead(result));
}

Reg Context::isZeroUnwritten(ValueId tile) const {
  const auto found = unwritten_.find(tile);
  return found != unwritten_.end() ? found->second : Reg::boolean(fn.constantBits(tile) == 0);
}

Reg Context::allocate(int64_t bytes, int lastUse) {
  return code.advance(arenaBase, arena.allocate(bytes, position, lastUse));
}

Buffer Context::allocate(const Type& type, int lastUse) {
  return {allocate(type.elementCount() * byteSize(type.dtype), lastUse), type.dtype, denseStrides(type.shape)};
}

Reg Context::indexOf(const Bound& bound, int64_t size) {
  const auto widened = [&](ValueId value) {
    const std::optional<int64_t> known = fn.constantInteger(value);
    return known ? Reg(*known) : code.resize(scalar(value), Kind::I64, true);
  };
  if (bound.origin == kNoValue)
    return bound.plus == 0 ? widened(bound.value) : code.add(code.min(widened(bound.value), size), bound.plus);
  const Reg origin = widened(bound.origin);
  return code.select(code.less(INT32_MAX - size, origin), size,
                     code.add(code.subtract(widened(bound.value), origin), bound.plus));
}

Regs Context::extents(const Shape& shape, const std::optional<Demand::Ends>& ends) {
  Regs all(shape.size());
  for (size_t axis = 0; ends && axis < shape.size(); ++axis) {
    std::optional<Reg> greatest;
    for (const Demand::Limit& limit : (*ends)[axis]) {
      const int64_t extra = limit.isInclusive ? 1 : 0;
      const Reg end = code.add(code.clamp(indexOf(limit.at, shape[axis]), 0, shape[axis] - extra), extra);
      greatest = greatest ? code.max(*greatest, end) : end;
    }
    all[axis] = greatest.value_or(shape[axis]);
  }
  return all;
}

}  // namespace despina::cpu
