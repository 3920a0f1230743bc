#include "gpu/lower/role.h"

#include <algorithm>
#include <utility>

#include "analysis/runs.h"
#include "gpu/lower/global.h"
#include "gpu/lower/narrowing.h"
#include "gpu/lower/shared.h"
#include "gpu/thread/arithmetic.h"
#include "gpu/thread/cast.h"
#include "ir/cases.h"
#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Whether an element is worth a register for as long as a loop runs, rather than being computed in each iteration.
bool isWorthKeeping(const Function& fn, const Op& op) {
  return fn.type(op.result()).isScalar() || op.kind == OpKind::Load || op.kind == OpKind::Mul ||
         op.kind == OpKind::Div || op.kind == OpKind::Rem;
}

/// The index bits that make no difference to the result of a comparison or a division of integers.
uint32_t evenBits(const AnalyzedKernel& kernel, const Op& op) {
  if (op.kind != OpKind::Lt && op.kind != OpKind::Le && op.kind != OpKind::Div) return 0;
  const Shape& shape = kernel.fn.shape(op.result());
  uint32_t even = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    for (int64_t length = std::min<int64_t>(shape[axis], kVectorBytes); length > 1; length /= 2) {
      const std::optional<analysis::Run> run =
          analysis::Runs(kernel.fn, kernel.integers, length).along(op.result(), axis);
      if (!run || run->step != 0) continue;
      even |= combine(axisBits(shape, axis), length - 1);
      break;
    }
  }
  return even;
}

}  // namespace

Role::Role(const TileKernel& tileKernel, const RoleProgram& program, Registers registers, Threads& threads)
    : tileKernel(tileKernel),
      program(program),
      kernel(tileKernel.kernel),
      fn(program.fn),
      plan(tileKernel.plan),
      layouts(tileKernel.layouts),
      registers(registers),
      threads(threads),
      code(threads.code) {
  enter(Function::body());
  const Values& parameters = fn.block(Function::body()).arguments;
  for (int i = 0; i < parameters.size(); ++i) bind(parameters[i], threads.module.parameter(i));
}

Operand Role::steadyScalar(ValueId value) {
  Operand result = scalar(value);
  const int depth = depths_[kernel.structure.blockOf(value)];
  if (code.depthOf(result) > depth) code.hoist(depth, [&] { result = code.copy(result); });
  return result;
}

Operand Role::partnersScalar(ValueId value) {
  isPartner_ = true;
  const Operand result = steadyScalar(value);
  isPartner_ = false;
  return result;
}

void Role::remember(ValueId value, const Tile& tile, bool isBound) {
  entries_[value].push_back({code.scope(), tile, isBound, wantsPartners(value)});
}

void Role::bind(ValueId value, const Tile& tile) {
  for (const Operand element : tile.elements) code.markSteady(element);
  remember(value, tile, true);
}

void Role::atIteration(OpId loop, Operand iteration, int distance, const Code::Body& body) {
  code.when(hasIteration(loop, iteration, distance), [&] { asIteration(loop, iteration, distance, body); });
}

void Role::speculateIteration(OpId loop, Operand iteration, int distance, const std::function<void(Operand)>& body) {
  const Operand exists = hasIteration(loop, iteration, distance);
  code.nest([&] { asIteration(loop, iteration, distance, [&] { body(exists); }); });
}

Operand Role::hasIteration(OpId loop, Operand iteration, int distance) {
  return code.less(immediate(iteration.kind, distance), code.sub(scalar(fn.op(loop).tripCount()), iteration));
}

void Role::asIteration(OpId loop, Operand iteration, int distance, const Code::Body& body) {
  DESPINA_CHECK(otherIterationsLoop_ == kNoOp);
  const BlockId block = fn.op(loop).regions[0];
  const int blockDepth = std::exchange(depths_[block], code.depth());
  otherIterationsLoop_ = loop;
  otherIterationsDepth_ = code.depth();
  bind(kernel.iterationOf(loop), code.add(iteration, immediate(iteration.kind, distance)));
  body();
  otherIterationsLoop_ = kNoOp;
  otherIterationsDepth_ = 0;
  depths_[block] = blockDepth;
}

Tile Role::get(ValueId value, const Layout& layout) {
  const std::vector<Entry>& entries = entries_[value];
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (!code.isOpen(entry->scope) || entry->isPartners != wantsPartners(value)) continue;
    if (entry->scope.depth < otherIterationsDepth_ && kernel.structure.isWithin(value, otherIterationsLoop_)) continue;
    if (entry->tile.layout.hasSameThreads(layout)) return partOf(entry->tile, layout);
    if (entry->isBound) internalError("a tile is needed in a layout to which it was not converted");
  }
  const Op* op = fn.definer(value);
  DESPINA_CHECK(op);
  Tile tile;
  code.hoist(isWorthKeeping(fn, *op) ? depths_[kernel.structure.blockOf(value)] : code.depth(), [&] {
    tile = compute(fn.definerId(value), layout);
    remember(value, tile, false);
  });
  return tile;
}

Operand Role::scratchOf(OpId id) {
  const auto found = tileKernel.shared.scratch.find(id);
  return found == tileKernel.shared.scratch.end() ? imm(0) : threads.address(found->second.begin);
}

Tile Role::compute(OpId id, const Layout& layout) {
  const Op& op = fn.op(id);
  const Type& type = fn.type(op.result());
  const auto repeated = [&](Operand element) { return Tile{layout, Operands(layout.registerCount(), element)}; };
  switch (op.kind) {
    case OpKind::Constant: return repeated(constant(code, type.dtype, op.bits()));
    case OpKind::ProgramId: {
      const Operand block = threads.special(inst::Read::Source::Block, op.grid().axis);
      // With no cluster there may be no such block, and loads on its behalf could go astray.
      return repeated(isPartner_ ? code.bitXor(block, code.sub(threads.clusterSize(), imm(1))) : block);
    }
    case OpKind::NumPrograms: return repeated(threads.special(inst::Read::Source::BlockCount, op.grid().axis));
    case OpKind::Iota: {
      Tile tile{layout};
      const Operand own = threads.coordinate(layout, type.shape, 0);
      for (int reg = 0; reg < layout.registerCount(); ++reg) {
        const Operand index = code.add(own, imm(layout.indexOf(reg)));
        tile.elements.push_back(bitWidth(type.dtype) == 64 ? code.widen(index) : index);
      }
      return tile;
    }
    case OpKind::View: {
      const IndexMap map = IndexMap::ofView(type.shape, fn.shape(op.source()), op.axes());
      const Tile source = get(op.source(), layout.through(map));
      Tile tile{layout};
      for (int reg = 0; reg < layout.registerCount(); ++reg)
        tile.elements.push_back(source.at(map(layout.indexOf(reg))));
      return tile;
    }
    case OpKind::Reshape: return get(op.source(), layout);
    case OpKind::Load: return load(*this, id, layout);
    case DESPINA_ELEMENTWISE: break;
    case OpKind::Join:
    case OpKind::Split:
    case OpKind::Gather:
    case DESPINA_FAMILY(Tile):
    case OpKind::Store:
    case OpKind::Atomic:
    case OpKind::CompareSwap:
    case DESPINA_FAMILIES(Control, Schedule): internalError("this operation cannot be computed in any layout");
  }
  // A mask or a quotient is often the same for a whole vector, and then needs computing only once for it.
  const Layout distinct = layouts.isRematerialized[op.result()] ? layout.without(evenBits(kernel, op)) : layout;
  std::vector<Operands> inputs;
  for (const ValueId operand : op.operands) inputs.push_back(partOf(get(operand, layout), distinct).elements);
  const std::optional<Operands> narrow = applyNarrowly(threads.module, kernel, op, inputs);
  return partOf({distinct, narrow ? *narrow : applyElementwise(threads.module, fn, op, inputs)}, layout);
}

}  // namespace despina::gpu
