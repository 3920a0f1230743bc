#include "cpu/lower/streaming.h"

#include <algorithm>
#include <cstddef>
#include <set>

#include "analysis/overlap.h"
#include "cpu/run/frame.h"

namespace despina::cpu {

using namespace ir;

namespace {

constexpr int64_t kShortestBypassingRow = 2 * kCacheLine;
/// The partial lines at a row's ends cost more than bypassing saves on a row shorter than this.
constexpr int64_t kShortestUnalignedRow = 32 * kCacheLine;

/// Whether every row starts on a cache line.
Reg areRowsAligned(Context& context, const Access& access, int along) {
  Code& code = context.code;
  if (!context.fn.type(access.pointer).isScalar()) return Reg::boolean(true);  // rows of a table, as a rule
  const Type& type = context.fn.type(access.value);
  Reg bits = code.bitcast(context.scalar(access.pointer), Kind::I64);
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (axis != along && type.shape[axis] > 1)
      bits = code.binary("or", bits, code.multiply(context.scalar(access.box[axis].stride), byteSize(type.dtype)));
  }
  return code.equal(code.binary("and", bits, kCacheLine - 1), 0);
}

bool dependsOn(const Context& context, ValueId scalar, const Context::Scalars& changed) {
  Values pending{scalar};
  std::set<ValueId> seen;
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (changed.contains(value)) return true;
    const Op* op = context.fn.definer(value);
    if (op && isScalarArithmetic(context.fn, *op) && seen.insert(value).second) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    }
  }
  return false;
}

}  // namespace

Reg shouldBypassCaches(Context& context, OpId store, const Regs& extents) {
  const Function& fn = context.fn;
  const Op& op = fn.op(store);
  const Type& type = fn.type(op.operands[2]);
  const int axis = contiguousAxis(fn, op);
  // Such stores are not ordered with atomics. A product is not short of bandwidth, and a line that is read is cached
  // anyway.
  const auto forbids = [&](OpId id) {
    const Op& other = fn.op(id);
    return other.synchronizes() || other.kind == OpKind::Dot ||
           (other.kind == OpKind::Load &&
            analysis::mayOverlap(fn, context.structure, other.operands[0], op.operands[0]));
  };
  if (axis == kNoAxis || type.shape[axis] * byteSize(type.dtype) < kShortestBypassingRow ||
      std::any_of(context.order.ops().begin(), context.order.ops().end(), forbids)) {
    return Reg::boolean(false);
  }
  Code& code = context.code;
  Reg bytes = byteSize(type.dtype);
  for (const Reg& extent : extents) bytes = code.multiply(bytes, extent);
  for (OpId loop = context.structure.parentOf(store); loop != kNoOp; loop = context.structure.parentOf(loop)) {
    if (fn.op(loop).kind != OpKind::For || !context.structure.isWithin(op.operands[0], loop)) continue;
    bytes = code.multiply(bytes, code.resize(context.scalar(fn.op(loop).operands[0]), Kind::I64, true));
  }
  const Reg isLarge = code.less(context.frameMember(Kind::I64, offsetof(Frame, cacheShare)), bytes);
  if (type.shape[axis] * byteSize(type.dtype) >= kShortestUnalignedRow) return isLarge;
  return code.both(isLarge, areRowsAligned(context, Access::of(op), axis));
}

Context::Scalars assumeNextProgram(Context& context) {
  Context::Scalars assumed;
  for (const OpId id : context.order.ops()) {
    const Op& op = context.fn.op(id);
    if (op.kind == OpKind::ProgramId) assumed[op.result()] = context.nextProgramId(op.grid().axis);
  }
  return assumed;
}

NextTiles::NextTiles(Context& context, const Shape& shape) : code_(context.code), shape_(shape) {
  const Function& fn = context.fn;
  const OpId host = context.order.ops()[context.position];
  const BlockId block = context.structure.blockOf(host);
  const OpId loop = context.structure.ownerOf(block);

  const auto loads = context.prefetchPlan.find(host);
  if (loads == context.prefetchPlan.end()) return;
  const std::vector<OpId> claimed =
      std::move(context.prefetchPlan.extract(loads).mapped());  // by the first of its nests
  Context::Scalars assumed = assumeNextProgram(context);
  Context::Scalars stepping = assumed;
  if (loop != kNoOp && fn.op(loop).kind == OpKind::For) {
    const ValueId counter = fn.block(block).arguments[0];
    const Reg nextStep = code_.add(context.scalar(counter), 1);
    const Reg continues = code_.less(nextStep, context.scalar(fn.op(loop).operands[0]));
    for (auto& [id, next] : assumed) next = code_.select(continues, context.compute(*fn.definer(id), {}), next);
    assumed[counter] = code_.select(continues, nextStep, 0);
    stepping = {{counter, nextStep}};
  }
  for (const OpId id : claimed) {
    const Access access = Access::of(fn.op(id));
    if (fn.type(access.value).elementCount() != elementCount(shape) || !dependsOn(context, access.pointer, stepping))
      continue;
    Context::Scalars scalars = assumed;
    Box box{fn.type(access.value), contiguousAxis(fn, fn.op(id)), context.scalarAssuming(access.pointer, scalars)};
    for (int axis = 0; axis < box.type.rank(); ++axis) {
      const Reg end = context.scalarAssuming(access.box[axis].end, scalars);
      box.strides.push_back(context.scalar(access.box[axis].stride));
      box.ends.push_back(code_.clamp(end, 1, box.type.shape[axis]));
    }
    boxes_.push_back(std::move(box));
  }
}

void NextTiles::prefetch(const Point& point, int lanes) {
  if (point.axis == kNoAxis) return;
  for (const Box& box : boxes_) {
    const int size = byteSize(box.type.dtype);
    for (int64_t lane = 0; lane < lanes; lane += kCacheLine / size) {
      Point own = point;
      own.index[own.axis] = code_.add(own.index[own.axis], lane);
      const Regs index = counterpart(own, box);
      Reg address = box.origin;
      for (int axis = 0; axis < box.type.rank(); ++axis) {
        // Rows that are masked off may lie in pages that are not mapped, and each prefetch would walk the page tables.
        const bool mayBeDead = axis != box.along && !box.ends[axis].is(box.type.shape[axis]);
        const Reg at = mayBeDead ? code_.min(index[axis], code_.subtract(box.ends[axis], 1)) : index[axis];
        address = code_.advance(address, code_.multiply(at, box.strides[axis]), size);
      }
      code_.prefetch(address);
    }
  }
}

Regs NextTiles::counterpart(const Point& point, const Box& box) {
  if (box.type.shape == shape_ && box.along == point.axis) return point.index;
  const std::vector<int64_t> ownStrides = denseStrides(shape_, point.axis);
  Reg place = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis)
    place = code_.add(place, code_.multiply(point.index[axis], ownStrides[axis]));
  const std::vector<int64_t> strides = denseStrides(box.type.shape, box.along);
  Regs index;
  for (int axis = 0; axis < box.type.rank(); ++axis) {
    index.push_back(strides[axis] > 1 ? code_.binary("udiv", place, strides[axis]) : place);
    if (strides[axis] * box.type.shape[axis] < box.type.elementCount())
      index.back() = code_.binary("urem", index.back(), box.type.shape[axis]);
  }
  return index;
}

}  // namespace despina::cpu
