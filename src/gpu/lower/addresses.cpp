#include "gpu/lower/addresses.h"
#include "gpu/thread/cast.h"

#include <algorithm>
#include <map>

namespace despina::gpu {

using namespace ir;

namespace {

Operand productOf(Role& role, const Values& factors, int64_t coefficient) {
  Operand product = imm64(coefficient);
  for (const ValueId factor : factors) {
    const DType type = role.fn.dtype(factor);
    const Operands value{role.scalar(factor)};
    product =
        role.code.mul(bitWidth(type) == 64 ? value[0] : cast(role.threads.module, type, DType::I64, value)[0], product);
  }
  return product;
}

}  // namespace

SplitAddress SplitAddress::of(Role& role, ValueId pointer, OpId loop) {
  Code& code = role.code;
  // By the factors that change in the loop: the sum of what multiplies them.
  std::map<Values, Operand> coefficients;
  const analysis::Polynomial address = role.kernel.integers.exact(pointer);
  for (const analysis::Polynomial::Term& term : address.terms()) {
    Values steady;
    Values varying;
    for (const ValueId factor : term.factors)
      (role.kernel.structure.isWithin(factor, loop) ? varying : steady).push_back(factor);
    Operand& sum = coefficients.try_emplace(varying, imm64(0)).first->second;
    code.floatOut([&] { sum = code.add(sum, productOf(role, steady, term.coefficient)); });
  }
  SplitAddress split;
  for (const auto& [factors, coefficient] : coefficients) {
    Operand& part = factors.empty() ? split.steady : split.varying;
    part = code.add(part, code.mul(productOf(role, factors, 1), coefficient));
  }
  return split;
}

Operand clampedBound(Role& role, ValueId bound, int64_t size) {
  Code& code = role.code;
  const analysis::Range range = role.kernel.integers.range(bound);
  Operand value = role.scalar(bound);
  if (range.fits(DType::I32)) value = code.narrow(value);
  if (value.kind == Kind::B64 && !value.isImmediate && range.low < 0 && range.high > size) {
    const Operand isWithin = code.compare(Relation::Less, DType::U64, value, imm64(size));
    const Operand isNegative = code.less(code.narrow(code.shift(value, -32)), imm(0));
    return code.select(isWithin, code.narrow(value), code.select(isNegative, imm(0), imm(size)));
  }
  if (range.high > size) value = code.min(value, immediate(value.kind, size));
  if (range.low < 0) value = code.max(value, immediate(value.kind, 0));
  return code.narrow(value);
}

Addresses::Addresses(Role& role, OpId access, const Layout& wanted, int mostBytes)
    : dtype(role.fn.dtype(role.fn.op(access).value())),
      role_(role),
      code_(role.code),
      access_(Access::of(role.fn.op(access))),
      shape_(role.fn.shape(access_.value)) {
  const AccessPattern& pattern = role.kernel.patternOf(access);
  vector = std::min(pattern.vectorIn(wanted), std::max(mostBytes / byteSize(dtype), 1));
  layout = wanted.leading(wanted.without(pattern.uniformBits).registers)
               .leading(Bits(pattern.order.begin(), pattern.order.begin() + log2(vector)));
  innerAxis_ = pattern.innerAxis;
  toPointer_ = IndexMap::ofBroadcast(shape_, role.fn.shape(access_.pointer));
  toMask_ = IndexMap::ofBroadcast(shape_, role.fn.shape(access_.mask));
  masks_ = role.get(access_.mask, layout.through(toMask_));

  const AddressTerms sum = AddressTerms::of(role.kernel, access);
  if (sum.loop == kNoOp) {
    pointers_ = role.get(access_.pointer, layout.through(toPointer_));
    const Operand ownOffset = readBox();
    for (Operand& pointer : pointers_.elements) pointer = code_.add(pointer, ownOffset);
  } else {
    addUp(sum);
  }
}

Operand Addresses::readBox() {
  Operand ownOffset = imm64(0);
  for (int a = 0; a < access_.box.size(); ++a) {
    const Access::Axis& box = access_.box[a];
    const Operand own = role_.threads.coordinate(layout, shape_, a);
    Axis axis{role_.scalar(box.stride), clampedBound(role_, box.begin, shape_[a]),
              clampedBound(role_, box.end, shape_[a])};
    const bool isNarrow = !axis.stride.isImmediate && role_.kernel.integers.range(box.stride).fits(DType::I32);
    axis.stride = isNarrow ? code_.narrow(axis.stride) : code_.mul(axis.stride, imm64(byteSize(dtype)));
    axis.ownBegin = code_.sub(axis.begin, own);
    axis.ownEnd = code_.sub(axis.end, own);
    axis.largestOwn = coordinate(shape_, a, span(layout.lanes + layout.warps));
    ownOffset = advance(ownOffset, axis, own);
    axes_.push_back(axis);
  }
  return ownOffset;
}

void Addresses::addUp(const AddressTerms& sum) {
  const Function& fn = role_.fn;
  pointers_.layout = layout.through(toPointer_);
  const size_t count = pointers_.layout.registerCount();
  Operands steady(count, imm64(0));
  Operands varying(count, imm64(0));
  const auto addTile = [&](ValueId tile, int scale) {
    const bool varies = role_.kernel.structure.isWithin(tile, sum.loop);
    const auto add = [&] {
      const Operands elements = role_.get(tile, pointers_.layout).elements;
      Operands& sums = varies ? varying : steady;
      for (size_t i = 0; i < count; ++i) {
        const Operand wide =
            elements[i].kind == Kind::B64 ? elements[i] : code_.widen(elements[i], isSigned(fn.dtype(tile)));
        sums[i] = code_.add(sums[i], code_.mul(wide, imm64(scale)));
      }
    };
    varies ? add() : code_.floatOut(add);
  };

  for (const AddressTerms::Term& term : sum.terms) addTile(term.tile, term.scale);
  const SplitAddress scalar = sum.base == kNoValue ? SplitAddress() : SplitAddress::of(role_, sum.base, sum.loop);
  code_.floatOut([&] {
    const Operand common = code_.add(scalar.steady, readBox());
    for (Operand& each : steady) each = code_.add(each, common);
  });
  for (size_t i = 0; i < count; ++i)
    pointers_.elements.push_back(code_.add(code_.add(steady[i], scalar.varying), varying[i]));
}

Operand Addresses::advance(Operand address, const Axis& axis, Operand steps) {
  if (steps.is(0) || axis.stride.is(0)) return address;
  if (axis.stride.kind == Kind::B64) return code_.add(address, code_.mul(axis.stride, code_.widen(steps)));
  return code_.compute(Kind::B64, inst::Arithmetic{Alu::MadWide, DType::I32},
                       {axis.stride, code_.mul(steps, imm(byteSize(dtype))), address});
}

Address Addresses::of(int reg) {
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

Operand Addresses::reachesBegin(const Axis& axis, int at) {
  if (axis.begin.isImmediate && at >= axis.begin.value) return truth(true);
  if (axis.begin.isImmediate && at + axis.largestOwn < axis.begin.value) return truth(false);
  return code_.less(axis.ownBegin, imm(at + 1));
}

Operand Addresses::precedesEnd(const Axis& axis, int at) {
  if (axis.end.isImmediate && at + axis.largestOwn < axis.end.value) return truth(true);
  if (axis.end.isImmediate && at >= axis.end.value) return truth(false);
  return code_.less(imm(at), axis.ownEnd);
}

Operand Addresses::passesOtherTests(int reg, int except) {
  const uint32_t index = layout.indexOf(reg);
  Operand live = masks_.at(toMask_(index));
  for (int a = 0; a < axes_.size(); ++a) {
    const int at = coordinate(shape_, a, index);
    live = code_.bitAnd(live, reachesBegin(axes_[a], at));
    if (a != except) live = code_.bitAnd(live, precedesEnd(axes_[a], at));
  }
  return live;
}

Operand Addresses::isLive(int reg, int count) {
  if (axes_.empty() || innerAxis_ < 0 || axes_[innerAxis_].end.is(shape_[innerAxis_])) return passesOtherTests(reg, -1);
  const int last = coordinate(shape_, innerAxis_, layout.indexOf(reg)) + count - 1;
  return code_.bitAnd(passesOtherTests(reg, innerAxis_), precedesEnd(axes_[innerAxis_], last));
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
