#include "gpu/lower/operations.h"

#include "gpu/lower/atomics.h"
#include "gpu/lower/collectives.h"
#include "gpu/lower/dots.h"
#include "gpu/lower/global.h"
#include "gpu/lower/shared.h"
#include "gpu/plan/demands.h"
#include "gpu/thread/arithmetic.h"
#include "gpu/thread/cast.h"
#include "gpu/thread/pack.h"
#include "ir/cases.h"
#include "ir/combiner.h"
#include "support/check.h"

namespace despina::gpu {

using namespace ir;

namespace {

void lowerCollective(Role& role, OpId id) {
  const Op& op = role.fn.op(id);
  Collective collective{.plan = CollectivePlan::of(role.fn, role.layouts, op),
                        .scratch = role.scratchOf(id),
                        .shape = role.fn.shape(op.source()),
                        .axis = op.axis()};
  for (const ValueId operand : op.operands) {
    collective.tiles.push_back(role.get(operand, collective.plan.operands));
    collective.dtypes.push_back(role.fn.dtype(operand));
  }
  collective.combine = [&](const Operands& left, const Operands& right) {
    return applyCombiner(role.threads.module, role.fn, op.regions[0], left, right);
  };
  if (const std::optional<OpKind> simple = simpleCombiner(role.fn, op)) {
    collective.identity = constant(role.code, collective.dtypes[0], identityOf(*simple, collective.dtypes[0]));
  }
  const std::vector<Tile> results =
      op.kind == OpKind::Reduce ? reduce(role.threads, collective) : scan(role.threads, collective, op.isReversed());
  for (size_t i = 0; i < results.size(); ++i) role.bind(op.results[i], results[i]);
}

void lowerJoin(Role& role, const Op& op) {
  const Layout half = halvesOf(role.layouts, op);
  const Tile first = role.get(op.lhs(), half);
  const Tile second = role.get(op.rhs(), half);
  Tile joined{joinedLayout(half)};
  for (size_t i = 0; i < first.elements.size(); ++i)
    joined.elements.insert(joined.elements.end(), {first.elements[i], second.elements[i]});
  role.bind(op.result(), joined);
}

void lowerSplit(Role& role, const Op& op) {
  const Layout half = halvesOf(role.layouts, op);
  const Tile joined = role.get(op.source(), joinedLayout(half));
  for (const size_t which : {0, 1}) {
    Tile part{half};
    for (size_t i = which; i < joined.elements.size(); i += 2) part.elements.push_back(joined.elements[i]);
    role.bind(op.results[which], part);
  }
}

SharedTile rowMajor(Operand base, const Type& type) {
  SharedTile shared{base, IndexMap::ofBroadcast(type.shape, type.shape), type.dtype};
  for (uint32_t& each : shared.offsets.bits) each *= byteSize(type.dtype);
  return shared;
}

void lowerGather(Role& role, OpId id) {
  const Op& op = role.fn.op(id);
  Code& code = role.code;
  Threads& threads = role.threads;
  const Type& type = role.fn.type(op.source());
  const Shape& shape = role.fn.shape(op.result());
  const int axis = op.axis();
  const int bytes = byteSize(type.dtype);
  const Layout& layout = role.layouts.of(op.result());
  const Tile source = role.get(op.source(), role.layouts.of(op.source()));
  const Operands indices =
      cast(threads.module, role.fn.dtype(op.indices()), DType::I32, role.get(op.indices(), layout).elements);

  const SharedTile shared = rowMajor(role.scratchOf(id), type);
  writeShared(threads, shared, source);
  threads.barrier();

  IndexMap rowOffsets{Bits(log2(elementCount(shape)))};
  for (int other = 0; other < type.rank(); ++other) {
    const Bits from = other == axis ? Bits() : axisBits(shape, other);
    for (size_t i = 0; i < from.size(); ++i)
      rowOffsets.bits[log2(from[i])] = shared.offsets(axisBits(type.shape, other)[i]);
  }
  const Operand row = code.add(shared.base, threads.spread(rowOffsets(layout.lanes), rowOffsets(layout.warps)));
  const uint32_t stride = type.shape[axis] == 1 ? 0 : shared.offsets(axisBits(type.shape, axis)[0]);
  Tile result{layout};
  for (int reg = 0; reg < layout.registerCount(); ++reg) {
    const Operand address = code.add(row, code.mul(code.bitAnd(indices[reg], imm(type.shape[axis] - 1)), imm(stride)));
    const Operands words = freshWords(code, bytes);
    code.append({inst::Load{Space::Shared, bytes, rowOffsets(layout.indexOf(reg))}, words, {address}});
    result.elements.push_back(unpack(code, type.dtype, words, 1)[0]);
  }
  role.bind(op.result(), result);
}

/// Counts with atomics in shared memory.
void lowerHistogram(Role& role, OpId id) {
  const Op& op = role.fn.op(id);
  Code& code = role.code;
  Threads& threads = role.threads;
  const Type& type = role.fn.type(op.result());
  const Layout& layout = role.layouts.of(op.result());
  const Tile values = role.get(op.source(), role.layouts.of(op.source()));

  const SharedTile counts = rowMajor(role.scratchOf(id), type);
  writeShared(threads, counts, {layout, Operands(layout.registerCount(), imm(0))});
  threads.barrier();
  const inst::Atomic increment{AtomicKind::Add, DType::U32, 1, Ordering::Relaxed, Scope::Program, 0, Space::Shared};
  for (const Operand bin : values.elements) {
    const Operand isBin = code.compare(Relation::Less, DType::U32, bin, imm(type.elementCount()));
    const Operand address = code.add(counts.base, code.mul(bin, imm(byteSize(type.dtype))));
    code.append({increment, {}, {address, imm(1)}, code.bitAnd(isBin, threads.isFirstCopy(values.layout))});
  }
  threads.barrier();
  role.bind(op.result(), readShared(threads, counts, layout));
}

void lowerInlineAsm(Role& role, const Op& op) {
  const Layout layout = op.results.empty() ? Layout::scalar(role.threads.shape) : packedLayout(role.layouts, op);
  std::vector<Operands> operands;
  for (const ValueId operand : op.operands) operands.push_back(role.get(operand, layout).elements);
  const std::vector<Operands> results = role.threads.module.applyInlineAsm(op, operands, layout.registerCount());
  for (size_t i = 0; i < results.size(); ++i) role.bind(op.results[i], {layout, results[i]});
}

}  // namespace

void lowerOperation(Role& role, const Buffers& buffers, OpId id) {
  const Op& op = role.fn.op(id);
  switch (op.kind) {
    case DESPINA_FAMILY(Source):
    case DESPINA_ELEMENTWISE:
    case OpKind::View:
    case OpKind::Reshape: return role.bind(op.result(), role.compute(id, role.layouts.of(op.result())));
    case OpKind::Atomic:
    case OpKind::CompareSwap: return lowerAtomic(role, id, role.layouts.accesses.at(id));
    case OpKind::Load:
      if (isAtomicAccess(role.fn, op)) return lowerAtomic(role, id, role.layouts.accesses.at(id));
      return role.bind(op.result(), load(role, id, role.layouts.accesses.at(id)));
    case OpKind::Store: return store(role, id, role.layouts.accesses.at(id));
    case OpKind::Dot: return role.bind(op.result(), lowerFmaDot(role, buffers, id));
    case OpKind::Reduce:
    case OpKind::Scan: return lowerCollective(role, id);
    case OpKind::Join: return lowerJoin(role, op);
    case OpKind::Split: return lowerSplit(role, op);
    case OpKind::Gather: return lowerGather(role, id);
    case OpKind::Histogram: return lowerHistogram(role, id);
    case OpKind::InlineAsm: return lowerInlineAsm(role, op);
    case OpKind::Assume: return;
    case OpKind::Barrier: return role.threads.barrier();
    case OpKind::Print:
    case OpKind::Assert: internalError("the vendor must lower this operation");
    case DESPINA_FAMILY(Control):
    case DESPINA_FAMILY(Schedule): internalError("only a block can lower this operation");
  }
}

}  // namespace despina::gpu
