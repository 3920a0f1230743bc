#include "gpu/nvidia/tma_coordinates.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "gpu/lower/addresses.h"
#include "gpu/thread/cast.h"
#include "gpu/thread/division.h"
#include "ir/access.h"

namespace despina::gpu::nvidia {

using namespace ir;
using analysis::Polynomial;

namespace {

/// Combines what changes least first, so that those steps can leave the loops.
Operand fold(Code& code, Operand (Code::*combine)(Operand, Operand), Operands operands) {
  std::ranges::sort(operands, {}, [&](Operand operand) { return std::pair(code.depthOf(operand), operand.value); });
  return std::accumulate(operands.begin() + 1, operands.end(), operands[0], std::bind_front(combine, &code));
}

Operands termsOf(Role& role, const Polynomial& polynomial) {
  Operands terms;
  for (const Polynomial::Term& term : polynomial.terms()) {
    Operands factors{imm64(term.coefficient)};
    for (const ValueId factor : term.factors) {
      const DType type = role.fn.dtype(factor);
      const Operands value{role.steadyScalar(factor)};
      factors.push_back(bitWidth(type) == 64 ? value[0] : cast(role.threads.module, type, DType::I64, value)[0]);
    }
    terms.push_back(fold(role.code, &Code::mul, factors));
  }
  return terms;
}

/// See TmaBox. `terms` add up to the access's pointer.
TmaCoordinates inWrappingMap(PtxModule& module, Role& role, OpId id, const TmaBox& box, Operands terms) {
  Code& code = role.code;
  const Access access = Access::of(role.fn.op(id));
  Operand isLive = isBoxLive(role, id);
  Operands start(2);
  for (const int i : {0, 1}) {
    const TmaBox::Axis& axis = box.axes[i];
    if (axis.axis < 0) continue;
    const Access::Axis& bounds = access.box[axis.axis];
    const Operand end = clampedBound(role, bounds.end, axis.size);
    start[i] = code.sub(imm(axis.size), end);
    if (axis.extent) {
      const Operand overlaps = code.less(clampedBound(role, bounds.begin, axis.size), end);
      start[i] = code.select(overlaps, code.sub(imm(0), code.narrow(role.scalar(bounds.begin))), imm(0));
      isLive = code.bitAnd(isLive, overlaps);
    }
    terms.push_back(
        fold(code, &Code::mul, {imm64(-box.elementBytes), role.steadyScalar(bounds.stride), code.widen(start[i])}));
  }
  terms.push_back(role.threads.invariant([&] { return code.mul(module.anchor(), imm64(-1)); }));
  const Operand address = fold(code, &Code::add, terms);
  constexpr int kFineCount = 1 << (TmaBox::kCoarseShift - TmaBox::kFineShift);
  // A dead box lies wholly out of bounds, at an address that means nothing.
  start.push_back(code.select(isLive,
                              code.bitAnd(code.narrow(code.shift(address, -TmaBox::kFineShift)), imm(kFineCount - 1)),
                              imm(kFineCount)));
  start.push_back(code.narrow(code.shift(address, -TmaBox::kCoarseShift)));
  return {start};
}

/// Finds a box in a `ConventionalMap`, and tests whether the two agree on which elements are live.
class MatrixLocator {
 public:
  MatrixLocator(Role& role, OpId id, const TmaBox& box, const ConventionalMap& map)
      : role_(role),
        code_(role.code),
        access_(Access::of(role.fn.op(id))),
        box_(box),
        map_(map),
        conditions_{isBoxLive(role, id)} {}

  TmaCoordinates run() {
    const int elementBits = log2(box_.elementBytes);
    const Operand stride = evaluate(map_.strideBytes);
    requireWithin(stride, kVectorBytes, imm64(ConventionalMap::kMostStrideBytes));
    for (const Polynomial& error : map_.errors) conditions_.push_back(code_.equal(evaluate(error), imm64(0)));
    // Any quotient would be right, since the remainder is tested.
    const Operand other = evaluate(map_.otherBytes);
    const auto chunks = [&](Operand bytes) { return code_.narrow(code_.shift(bytes, -log2(kVectorBytes))); };
    const Operand rows =
        other.is(0) ? other : code_.widen(divide(code_, chunks(other), chunks(stride), false).quotient, false);
    const Operand row = evaluate(map_.row, rows);
    const Operand columnBytes = evaluate(map_.columnBytes, code_.sub(other, code_.mul(rows, stride)));
    const Operand column = code_.apply(Alu::Shr, DType::I64, {code_.inRegister(columnBytes), imm(elementBits)});

    const Operand most = imm64(ConventionalMap::kMostExtent);
    const Operand pitch = code_.min(code_.shift(stride, -elementBits), most);
    const Polynomial knownColumn = map_.columnBytes.dividedBy(box_.elementBytes).value_or(0);
    const Operands start{
        map_.bounds[0] ? alongBounded(0, knownColumn, evaluate(knownColumn), pitch) : alongColumns(column, pitch),
        map_.bounds[1] ? alongBounded(1, map_.row, row, most) : alongRows(row)};
    if (!map_.bounds[1]) requireSafeFill(code_.mul(row, stride));
    return {start, fold(code_, &Code::bitAnd, conditions_)};
  }

 private:
  Operand evaluate(const Polynomial& polynomial, Operand addend = imm64(0)) {
    Operands terms = termsOf(role_, polynomial);
    terms.push_back(addend);
    return fold(code_, &Code::add, terms);
  }

  void requireWithin(Operand value, int64_t least, Operand most) {
    conditions_.push_back(code_.less(imm64(least - 1), value));
    conditions_.push_back(code_.invert(code_.less(most, value)));
  }

  const Access::Axis& boundsOf(int which) const { return access_.box[box_.axes[which].axis]; }
  Operand beginOf(int which) { return clampedBound(role_, boundsOf(which).begin, box_.axes[which].size); }
  Operand endOf(int which) { return clampedBound(role_, boundsOf(which).end, box_.axes[which].size); }

  /// The box ends where the matrix does, provided that the launch did not have to clamp its size.
  Operand alongBounded(int which, const Polynomial& known, Operand coordinate, Operand mostExtent) {
    requireWithin(evaluate(map_.bounds[which].value_or(0)), 1, mostExtent);
    const analysis::Range range = role_.kernel.integers.range(known);
    if (range.high > ConventionalMap::kMostExtent)
      coordinate = code_.min(coordinate, imm64(ConventionalMap::kMostExtent));
    if (map_.beginsAtEdge[which]) {
      if (range.low < INT32_MIN) coordinate = code_.max(coordinate, imm64(INT32_MIN));
    } else {
      conditions_.push_back(code_.equal(beginOf(which), imm(0)));
      if (range.low < 0) conditions_.push_back(code_.less(imm64(-1), coordinate));
    }
    return code_.narrow(coordinate);
  }

  Operand alongColumns(Operand column, Operand pitch) {
    requireWithin(column, 0, pitch);
    const Operand room = code_.sub(code_.narrow(pitch), code_.narrow(column));
    conditions_.push_back(code_.equal(beginOf(0), imm(0)));
    conditions_.push_back(code_.equal(endOf(0), code_.min(room, imm(box_.axes[0].size))));
    return code_.narrow(column);
  }

  Operand alongRows(Operand row) {
    const int64_t size = box_.axes[1].size;
    requireWithin(row, 0, imm64(ConventionalMap::kMostExtent - size));
    if (box_.axes[1].axis >= 0)
      conditions_.insert(conditions_.end(), {code_.equal(beginOf(1), imm(0)), code_.equal(endOf(1), imm(size))});
    return code_.narrow(row);
  }

  /// While TMA fills in what is out of bounds it touches memory near the base. A matrix with all the rows there can be
  /// does not say whether that exists, but a live element beyond it does.
  void requireSafeFill(Operand rowBytes) {
    const Operand isWhole =
        code_.bitAnd(code_.equal(beginOf(0), imm(0)), code_.equal(endOf(0), imm(box_.axes[0].size)));
    const Operand isFar = code_.less(imm64(kTensorMapAnchorBytes), rowBytes);
    conditions_.push_back(code_.bitOr(isWhole, code_.bitAnd(isFar, code_.less(beginOf(0), endOf(0)))));
  }

  Role& role_;
  Code& code_;
  Access access_;
  const TmaBox& box_;
  const ConventionalMap& map_;
  Operands conditions_;
};

}  // namespace

TmaCoordinates TmaCoordinates::of(PtxModule& module, Role& role, OpId access, const TmaBox& box, bool isInLoop) {
  if (box.conventional) return MatrixLocator(role, access, box, *box.conventional).run();
  const ValueId pointer = role.fn.op(access).pointer();
  return inWrappingMap(module, role, access, box,
                       isInLoop ? termsOf(role, role.kernel.integers.exact(pointer)) : Operands{role.scalar(pointer)});
}

Operands TmaCoordinates::at(Code& code, Operand column, Operand row) const {
  Operands all = start;
  all[0] = code.add(start[0], column);
  all[1] = code.add(start[1], row);
  return code.inRegisters(all);
}

Operand isBoxLive(Role& role, OpId id) {
  const Access access = Access::of(role.fn.op(id));
  const Shape& shape = role.fn.shape(access.value);
  Operand isLive = role.scalar(access.mask);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) continue;
    isLive = role.code.bitAnd(isLive, role.code.less(clampedBound(role, access.box[axis].begin, 1),
                                                     clampedBound(role, access.box[axis].end, 1)));
  }
  return isLive;
}

}  // namespace despina::gpu::nvidia
