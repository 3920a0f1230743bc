#include <array>

#include "cpu/lower/operations.h"
#include "cpu/lower/streaming.h"
#include "cpu/machine/arithmetic.h"
#include "cpu/machine/convert.h"
#include "cpu/run/frame.h"
#include "support/format.h"

namespace despina::cpu {

using namespace ir;

namespace {

/// LLVM's orderings for an update, and for a comparison that fails.
std::pair<std::string_view, std::string_view> orderingsOf(const Op& op) {
  switch (op.atomic().ordering) {
    case Ordering::AcquireRelease: return {"acq_rel", "acquire"};
    case Ordering::Acquire: return {"acquire", "acquire"};
    case Ordering::Release: return {"release", "monotonic"};
    case Ordering::Relaxed: break;
  }
  return {"monotonic", "monotonic"};
}

/// On integers. Gives what was there.
Reg compareAndSwap(Code& code, const Op& op, const Reg& address, const Reg& expected, const Reg& desired) {
  const auto [success, failure] = orderingsOf(op);
  const Reg pair = code.emit(
      desired.kind, 1,
      format("cmpxchg {}, {}, {} {} {}", address.typed(), expected.typed(), desired.typed(), success, failure));
  return code.emit(desired.kind, 1, format("extractvalue {{{}, i1}} {}, 0", desired.type(), pair.name));
}

Reg updateFloat(Code& code, const Op& op, DType type, const Reg& address, const Reg& operand) {
  constexpr std::array kCombiners = {OpKind::Add, OpKind::Min, OpKind::Max};
  const Kind bits = integerKind(bitWidth(type));
  const Variable seen = code.variable(code.emit(
      bits, 1,
      format("load atomic {}, {} monotonic, align {}", Reg::zero(bits).type(), address.typed(), byteSize(type))));
  const auto attemptFails = [&] {
    const Reg old = code.get(seen);
    const OpKind combiner = kCombiners[static_cast<size_t>(op.atomic().kind)];
    const Reg next = arithmetic(code, combiner, type, {code.bitcast(old, operand.kind), operand});
    const Reg found = compareAndSwap(code, op, address, old, code.bitcast(next, bits));
    code.set(seen, found);
    return code.compare("icmp ne", found, old);
  };
  code.repeatWhile(attemptFails, [] {});
  return code.get(seen);
}

/// Gives the bits that were there.
Reg update(Code& code, const Op& op, DType type, const Reg& address, const Reg& operand) {
  constexpr std::array kSigned = {"add", "min", "max", "and", "or", "xor", "xchg"};
  constexpr std::array kUnsigned = {"add", "umin", "umax", "and", "or", "xor", "xchg"};
  const AtomicKind kind = op.atomic().kind;
  if (isFloat(type) && kind <= AtomicKind::Max) return updateFloat(code, op, type, address, operand);
  const Reg bits = code.bitcast(operand, integerKind(bitWidth(type)));
  const char* name = (isSigned(type) ? kSigned : kUnsigned)[static_cast<size_t>(kind)];
  return code.emit(bits.kind, 1,
                   format("atomicrmw {} {}, {} {}", name, address.typed(), bits.typed(), orderingsOf(op).first));
}

void storeElements(Code& code, const Step::Reach& reach, const Reg& value) {
  if (value.lanes > 1) return code.storeWhere(reach.mask, value, reach.address);
  code.when(reach.mask, [&] { code.store(value, reach.address); });
}

}  // namespace

void lowerStore(Context& context, OpId id) {
  const Op& op = context.fn.op(id);
  Code& code = context.code;
  const Access access = Access::of(op);
  const Type& type = context.fn.type(access.value);
  Regs begins(type.shape.size());
  Regs ends(type.shape.begin(), type.shape.end());
  for (size_t axis = 0; axis < access.box.size(); ++axis) {
    begins[axis] = code.clamp(context.scalar(access.box[axis].begin), 0, type.shape[axis]);
    ends[axis] = code.clamp(context.scalar(access.box[axis].end), 0, type.shape[axis]);
  }
  const int grain = context.fusion.grainAsOperand(access.value);
  const int contiguous = contiguousAxis(context.fn, op);
  const int axis = chooseAxis(type.shape, contiguous != kNoAxis ? contiguous : grain);

  // Claimed before a turn can, so that the next tile arrives while this one leaves.
  NextTiles nextTiles(context, type.shape);
  std::optional<Buffer> turned;
  if (axis == contiguous && grain != kNoAxis && grain != axis) {
    turned = context.allocate(type);
    turned->strides = denseStrides(type.shape, axis);
    fill(context, *turned, access.value, ends);
  }
  Nest nest(context, type.shape, ends, axis, turned ? Values{} : op.operands);
  nest.begins = begins;
  if (axis != contiguous) nest.interiorLanes = nest.lanes;
  const int size = byteSize(type.dtype);
  const Reg wantsBypass = axis == contiguous && nest.interiorLanes * size >= kCacheLine
                              ? shouldBypassCaches(context, id, ends)
                              : Reg::boolean(false);

  if (!wantsBypass.is(0)) {
    nest.lead = [&](const Point& start) {
      const Reg first = code.advance(Step(context).reachOfRow(access, start).address, start.index[axis], size);
      const Reg bytes = code.binary("and", code.subtract(0, code.bitcast(first, Kind::I64)), kCacheLine - 1);
      return code.select(wantsBypass, code.binary("udiv", bytes, size), 0);
    };
  }
  sweep(context, nest, [&](Step& step) {
    nextTiles.prefetch(step);
    const Reg value = code.spread(turned ? step.read(*turned, step.point) : step.element(access.value), step.lanes);
    const Step::Reach reach = step.reach(access, step.point);
    if (!step.isInterior || !reach.mask.is(1) || wantsBypass.is(0)) return storeElements(code, reach, value);
    const Reg isAligned = code.equal(code.binary("and", code.bitcast(reach.address, Kind::I64), kCacheLine - 1), 0);
    code.when(
        code.both(wantsBypass, isAligned), [&] { code.storeBypassingCaches(value, reach.address); },
        [&] { code.store(value, reach.address); });
  });
}

void lowerAtomic(Context& context, const Op& op) {
  Code& code = context.code;
  const Access access = Access::of(op);
  const Type& type = context.fn.type(access.value);
  const Kind bits = integerKind(bitWidth(type.dtype));
  const Buffer olds = context.homeOf(op.result());
  sweep(context, Nest(context, type.shape, Regs(type.shape.begin(), type.shape.end()), kNoAxis, {}), [&](Step& step) {
    const Step::Reach reach = step.reach(access, step.point);
    const Reg operand = step.element(access.value);
    const Reg expected = op.kind == OpKind::CompareSwap ? code.bitcast(step.element(op.operands[3]), bits) : Reg();
    const Variable old = code.variable(Reg::zero(bits));
    code.when(reach.mask, [&] {
      code.set(old, op.kind == OpKind::Atomic
                        ? update(code, op, type.dtype, reach.address, operand)
                        : compareAndSwap(code, op, reach.address, expected, code.bitcast(operand, bits)));
    });
    step.write(olds, step.point, code.bitcast(code.get(old), operand.kind));
  });
  bindResult(context, op.result(), olds);
}

}  // namespace despina::cpu
