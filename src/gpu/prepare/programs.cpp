#include "gpu/prepare/programs.h"

#include <algorithm>
#include <array>
#include <utility>

#include "gpu/plan/kernel.h"
#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// How a scalar follows the program's id along one axis, as a set of possibilities.
enum Trend : uint8_t { kLevel = 0, kRising = 1, kFalling = 2, kErratic = kRising | kFalling, kUnknown = 4 };

Trend operator|(Trend a, Trend b) { return static_cast<Trend>(static_cast<int>(a) | static_cast<int>(b)); }
Trend opposite(Trend trend) { return trend == kRising ? kFalling : trend == kFalling ? kRising : trend; }

/// A guess, which only ever affects speed.
class Trends {
 public:
  Trends(const Kernel& kernel, int axis) : kernel_(kernel), axis_(axis) {}

  Trend of(ValueId value) {
    Trend& known = trends_[value];
    if (known != kUnknown) return known;
    known = kLevel;  // while a cycle is followed
    return known = derive(value);
  }

 private:
  Trend derive(ValueId value) {
    const Op* op = kernel_.fn.definer(value);
    Trend all = kLevel;
    for (const ValueId source : kernel_.structure.sources(value)) all = all | of(source);
    if (!op || !op->regions.empty()) return all == kLevel ? kLevel : kErratic;
    for (const ValueId operand : op->operands) all = all | of(operand);
    switch (op->kind) {
      case OpKind::ProgramId: return op->attributes.axis == axis_ ? kRising : kLevel;
      case OpKind::NumPrograms: return kErratic;  // the author spreads the work already
      case OpKind::Sub: return of(op->operands[0]) | opposite(of(op->operands[1]));
      case OpKind::Select: return all == kLevel ? kLevel : of(op->operands[1]) | of(op->operands[2]);
      case OpKind::Add:
      case OpKind::Mul:
      case OpKind::Div:
      case OpKind::Min:
      case OpKind::Max:
      case OpKind::Cast:
      case OpKind::Hint: return all;
      default: return all == kLevel ? kLevel : kErratic;
    }
  }

  const Kernel& kernel_;
  int axis_;
  IdMap<ValueId, Trend> trends_{kUnknown};
};

/// How the number of iterations and branches around the dots follows each axis.
std::array<Trend, 3> workTrends(const Function& fn) {
  const Kernel kernel(fn);
  std::array<Trend, 3> work{};
  for (int axis = 0; axis < 3; ++axis) {
    Trends trends(kernel, axis);
    for (const OpId dot : kernel.dots) {
      for (OpId outer = kernel.structure.parentOf(dot); outer != kNoOp; outer = kernel.structure.parentOf(outer)) {
        const Op& op = fn.op(outer);
        work[axis] = work[axis] | (op.kind == OpKind::While ? kErratic : trends.of(op.operands[0]));
      }
    }
  }
  return work;
}

void reverseAxis(Function& fn, int axis) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind != OpKind::ProgramId || op.attributes.axis != axis) return;
    const auto ask = [&](OpKind kind) { return out.emit(kind, {}, {DType::I32}, {.axis = axis}); };
    const ValueId last = out.binary(OpKind::Sub, ask(OpKind::NumPrograms), out.integer({DType::I32}, 1));
    // The larger of the two keeps in sight that an id is never negative.
    forward(op, out.binary(OpKind::Max, out.binary(OpKind::Sub, last, ask(OpKind::ProgramId)),
                           out.integer({DType::I32}, 0)));
  });
}

/// Wraps the function in a loop in which each block takes its share of the programs, in turn with the other blocks.
/// Along `foldedAxis`, unless that is -1, a block takes the programs in pairs from both ends, which evens out work that
/// grows or shrinks steadily.
class ProgramLoop {
 public:
  ProgramLoop(Function& fn, int foldedAxis) : fn_(fn), foldedAxis_(foldedAxis), out_(fn), inside_(fn, fn.addBlock()) {}

  void build() {
    const std::vector<OpId> ops = std::exchange(fn_.block(Function::body()).ops, {});
    ValueId units = number(1);
    for (const char* name : {"grid_x", "grid_y", "grid_z"}) {
      sizes_.push_back(fn_.addParameter(name, DType::I32));
      fn_.parameters.back().facts.isNonNegative = true;
      ValueId size = out_.cast(sizes_.back(), DType::U32);
      if (unitCounts_.size() == foldedAxis_) size = roundedUp(size, number(2));
      unitCounts_.push_back(size);
      units = out_.binary(OpKind::Mul, units, size);
    }
    const ValueId block = out_.cast(out_.emit(OpKind::ProgramId, {}, {DType::I32}), DType::U32);
    const ValueId blocks = out_.cast(out_.emit(OpKind::NumPrograms, {}, {DType::I32}), DType::U32);
    const ValueId perUnit = number(foldedAxis_ >= 0 ? 2 : 1);
    const ValueId own = roundedUp(out_.binary(OpKind::Sub, out_.binary(OpKind::Max, units, block), block), blocks);

    const BlockId body = inside_.block;
    const ValueId turn = inside_.cast(fn_.addArgument(body, {DType::I32}), DType::U32);
    const ValueId unit = inside_.binary(
        OpKind::Add, block, inside_.binary(OpKind::Mul, inside_.binary(OpKind::Div, turn, perUnit), blocks));
    const Values ids = findIds(unit, inside_.binary(OpKind::Eq, inside_.binary(OpKind::Rem, turn, perUnit), number(0)));
    for (const OpId id : ops) inside_.append(id);
    fn_.walk(inside_.block, [&](OpId id) {
      Op& op = fn_.op(id);
      if (op.kind == OpKind::ProgramId) forward(op, ids[op.attributes.axis]);
      if (op.kind == OpKind::NumPrograms) forward(op, sizes_[op.attributes.axis]);
    });
    out_.create(OpKind::For, {out_.cast(out_.binary(OpKind::Mul, own, perUnit), DType::I32)}, {},
                {.overPrograms = true}, {body});
    out_.yield();
  }

 private:
  ValueId number(int value) { return out_.integer({DType::U32}, value); }

  ValueId roundedUp(ValueId value, ValueId divisor) {
    return out_.binary(OpKind::Div, out_.binary(OpKind::Add, value, out_.binary(OpKind::Sub, divisor, number(1))),
                       divisor);
  }

  /// Leaves `inside_` where the program's own operations go.
  Values findIds(ValueId unit, ValueId isFirstOfPair) {
    Values ids;
    ValueId isNew = kNoValue;
    for (int axis = 0; axis < 3; ++axis) {
      ValueId id = axis == 2 ? unit : inside_.binary(OpKind::Rem, unit, unitCounts_[axis]);
      unit = inside_.binary(OpKind::Div, unit, unitCounts_[axis]);
      if (axis == foldedAxis_) {
        const ValueId mirror =
            inside_.binary(OpKind::Sub, out_.binary(OpKind::Sub, out_.cast(sizes_[axis], DType::U32), number(1)), id);
        isNew = inside_.binary(OpKind::Or, isFirstOfPair, inside_.binary(OpKind::Ne, mirror, id));
        id = inside_.select(isFirstOfPair, mirror, id);
      }
      // The mask keeps in sight that an id is never negative.
      ids.push_back(inside_.cast(inside_.binary(OpKind::And, id, number(INT32_MAX)), DType::I32));
    }
    if (isNew == kNoValue) return ids;
    // The middle program of an odd number has no partner.
    const std::vector<BlockId> branches{fn_.addBlock(), fn_.addBlock()};
    inside_.create(OpKind::If, {isNew}, {}, {}, branches);
    inside_.yield();
    inside_.at(branches[1]).yield();
    inside_.block = branches[0];
    return ids;
  }

  Function& fn_;
  int foldedAxis_;
  Builder out_;
  Builder inside_;
  Values sizes_;
  Values unitCounts_;
};

}  // namespace

bool schedulePrograms(Function& fn) {
  const std::array<Trend, 3> work = workTrends(fn);
  const auto uneven = std::find_if(work.begin(), work.end(), [](Trend trend) { return trend != kLevel; });
  const auto levelAxes = std::count(work.begin(), work.end(), kLevel);
  if (levelAxes == 3 || (levelAxes == 2 && *uneven != kErratic)) {
    ProgramLoop(fn, levelAxes == 3 ? -1 : static_cast<int>(uneven - work.begin())).build();
    return true;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (work[axis] == kRising) reverseAxis(fn, axis);
  }
  return false;
}

}  // namespace despina::gpu
