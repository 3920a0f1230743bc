#include "gpu/lower/addresses.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

Operand clampedBound(Role& role, ValueId bound, int64_t size) {
  Code& code = role.code;
  const analysis::Range range = role.kernel.integers.range(bound);
  Operand value = role.scalar(bound);
  if (range.fits(DType::I32)) value = code.narrow(value);
  if (range.high > size) value = code.min(value, immediate(value.kind, size));
  if (range.low < 0) value = code.max(value, immediate(value.kind, 0));
  return code.narrow(value);
}

Addresses::Addresses(Role& role, OpId access, const Layout& wanted, int mostBytes)
    : dtype(role.fn.dtype(role.fn.op(access).operands[2])),
      role_(role),
      code_(role.code),
      access_(Access::of(role.fn.op(access))),
      shape_(role.fn.shape(access_.value)) {
  const AccessPattern& pattern = role.patternOf(access);
  vector = std::min(pattern.vectorIn(wanted), std::max(mostBytes / byteSize(dtype), 1));
  layout = wanted.leading(Bits(pattern.order.begin(), pattern.order.begin() + log2(vector)));
  innerAxis_ = pattern.innerAxis;
  toPointer_ = IndexMap::ofBroadcast(shape_, role.fn.shape(access_.pointer));
  toMask_ = IndexMap::ofBroadcast(shape_, role.fn.shape(access_.mask));
  pointers_ = role.get(access_.pointer, layout.through(toPointer_));
  masks_ = role.get(access_.mask, layout.through(toMask_));

  Operand ownOffset = imm64(0);
  for (int a = 0; a < access_.box.size(); ++a) {
    const Access::Axis& box = access_.box[a];
    const Operand own = role.threads.coordinate(layout, shape_, a);
    Axis axis{role.scalar(box.stride), clampedBound(role, box.begin, shape_[a]),
              clampedBound(role, box.end, shape_[a])};
    const bool isNarrow = !axis.stride.isImmediate && role.kernel.integers.range(box.stride).fits(DType::I32);
    axis.stride = isNarrow ? code_.narrow(axis.stride) : code_.mul(axis.stride, imm64(byteSize(dtype)));
    axis.ownBegin = code_.sub(axis.begin, own);
    axis.ownEnd = code_.sub(axis.end, own);
    ownOffset = advance(ownOffset, axis, own);
    axes_.push_back(axis);
  }
  for (Operand& pointer : pointers_.elements) pointer = code_.add(pointer, ownOffset);
}

Operand Addresses::advance(Operand address, const Axis& axis, Operand steps) {
  if (steps.is(0) || axis.stride.is(0)) return address;
  if (axis.stride.kind == Kind::B64) return code_.add(address, code_.mul(axis.stride, code_.widen(steps)));
  return code_.compute(Kind::B64, "mad.wide.s32", {axis.stride, code_.mul(steps, imm(byteSize(dtype))), address});
}

Addresses::Address Addresses::of(int reg) {
  constexpr int64_t kLargestOffset = (1 << 23) - 1;  // that an instruction can hold
  const uint32_t index = layout.indexOf(reg);
  Address address{code_.inRegister(pointers_.at(toPointer_(index))), 0};
  for (int a = 0; a < axes_.size(); ++a) {
    const Operand steps = imm(coordinate(shape_, a, index));
    const Operand offset = axes_[a].stride.isImmediate ? advance(imm64(address.offset), axes_[a], steps) : imm64(-1);
    if (offset.value >= 0 && offset.value <= kLargestOffset) {
      address.offset = offset.value;
    } else {
      address.base = advance(address.base, axes_[a], steps);
    }
  }
  return address;
}

Operand Addresses::passesOtherTests(int reg, int except) {
  const uint32_t index = layout.indexOf(reg);
  Operand live = masks_.at(toMask_(index));
  for (int a = 0; a < axes_.size(); ++a) {
    const int at = coordinate(shape_, a, index);
    if (!axes_[a].begin.is(0)) live = code_.bitAnd(live, code_.less(axes_[a].ownBegin, imm(at + 1)));
    if (!axes_[a].end.is(shape_[a]) && a != except) live = code_.bitAnd(live, code_.less(imm(at), axes_[a].ownEnd));
  }
  return live;
}

Operand Addresses::isLive(int reg, int count) {
  if (axes_.empty() || innerAxis_ < 0 || axes_[innerAxis_].end.is(shape_[innerAxis_])) return passesOtherTests(reg, -1);
  const int last = coordinate(shape_, innerAxis_, layout.indexOf(reg)) + count - 1;
  return code_.bitAnd(passesOtherTests(reg, innerAxis_), code_.less(imm(last), axes_[innerAxis_].ownEnd));
}

Operand Addresses::liveCount(int reg) {
  if (isRagged().is(0)) return code_.select(isLive(reg, vector), imm(vector), imm(0));
  return code_.select(passesOtherTests(reg, innerAxis_), code_.max(code_.min(room(reg), imm(vector)), imm(0)), imm(0));
}

Operand Addresses::room(int reg) {
  return code_.sub(axes_[innerAxis_].ownEnd, imm(coordinate(shape_, innerAxis_, layout.indexOf(reg))));
}

Operand Addresses::isRowLive(int reg) {
  return code_.bitAnd(passesOtherTests(reg, innerAxis_), code_.less(imm(0), axes_[innerAxis_].end));
}

bool Addresses::hasRaggedBegin() const {
  return vector > 1 && !axes_.empty() && role_.kernel.integers.divisor(access_.box[innerAxis_].begin) < vector;
}

Operand Addresses::isRagged() {
  if (vector == 1 || axes_.empty()) return truth(false);
  Operand bounds = hasRaggedBegin() ? axes_[innerAxis_].begin : imm(0);
  if (role_.kernel.integers.divisor(access_.box[innerAxis_].end) < vector)
    bounds = code_.bitOr(bounds, axes_[innerAxis_].end);
  return code_.less(imm(0), code_.bitAnd(bounds, imm(vector - 1)));
}

}  // namespace despina::gpu
