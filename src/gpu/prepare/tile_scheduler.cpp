#include "gpu/prepare/tile_scheduler.h"

#include <algorithm>
#include <array>
#include <utility>

#include "gpu/prepare/cutoff.h"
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
  Trends(const AnalyzedKernel& kernel, int axis) : kernel_(kernel), axis_(axis) {}

  Trend of(ValueId value) {
    Trend& known = trends_[value];
    if (known != kUnknown) return known;
    known = kLevel;  // while a cycle is followed
    return known = derive(value);
  }

 private:
  /// Whether a difference is level though its sides are not, as is the length of `range(top, top + BLOCK)`.
  bool cancels(ValueId difference) {
    if (kernel_.fn.type(difference) != Type{DType::I64}) return false;
    const Values parts = kernel_.integers.lowBits(kernel_.integers.exact(difference)).symbols();
    return std::ranges::all_of(parts, [&](ValueId part) { return part != difference && of(part) == kLevel; });
  }

  Trend derive(ValueId value) {
    const Op* op = kernel_.fn.definer(value);
    Trend all = kLevel;
    for (const ValueId source : kernel_.structure.sources(value)) all = all | of(source);
    if (!op || !op->regions.empty()) return all == kLevel ? kLevel : kErratic;
    for (const ValueId operand : op->operands) all = all | of(operand);
    switch (op->kind) {
      case OpKind::ProgramId: return op->grid().axis == axis_ ? kRising : kLevel;
      case OpKind::NumPrograms: return kErratic;  // the author spreads the work already
      case OpKind::Sub: return cancels(value) ? kLevel : of(op->lhs()) | opposite(of(op->rhs()));
      case OpKind::Select: return all == kLevel ? kLevel : of(op->ifTrue()) | of(op->ifFalse());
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

  const AnalyzedKernel& kernel_;
  int axis_;
  IdMap<ValueId, Trend> trends_{kUnknown};
};

/// Whether it finds the groups of a fused kernel, or finishes a loop for some members. Neither makes much difference to
/// how long a block runs.
bool isOfFusion(const AnalyzedKernel& kernel, OpId control) {
  const Op& op = kernel.fn.op(control);
  if (op.kind == OpKind::For) return op.loop().isBrief || op.loop().overPrograms;
  const OpId loop = kernel.loopOf(control);
  return op.kind == OpKind::If && loop != kNoOp && kernel.fn.op(loop).isLoopOverPrograms();
}

/// How the number of iterations and branches around the dots follows each axis.
std::array<Trend, 3> workTrends(const AnalyzedKernel& kernel, const std::vector<OpId>& ignored = {}) {
  std::array<Trend, 3> work{};
  for (int axis = 0; axis < 3; ++axis) {
    Trends trends(kernel, axis);
    for (const OpId dot : kernel.dots) {
      for (OpId outer = kernel.structure.parentOf(dot); outer != kNoOp; outer = kernel.structure.parentOf(outer)) {
        if (std::ranges::count(ignored, outer) > 0 || isOfFusion(kernel, outer)) continue;
        const Op& op = kernel.fn.op(outer);
        work[axis] = work[axis] | (op.kind == OpKind::While ? kErratic : trends.of(op.steering()));
      }
    }
  }
  return work;
}

void reverseAxis(Function& fn, int axis) {
  forEachOp(fn, [&](OpId id, Builder& out) {
    Op& op = fn.op(id);
    if (op.kind != OpKind::ProgramId || op.grid().axis != axis) return;
    const auto ask = [&](OpKind kind) { return out.emit(kind, {}, {DType::I32}, GridAttributes{.axis = axis}); };
    const ValueId last = out.binary(OpKind::Sub, ask(OpKind::NumPrograms), out.integer({DType::I32}, 1));
    // The larger of the two keeps in sight that an id is never negative.
    forward(op, out.binary(OpKind::Max, out.binary(OpKind::Sub, last, ask(OpKind::ProgramId)),
                           out.integer({DType::I32}, 0)));
  });
}

/// Wraps the function in a loop in which each block takes its share of the programs, in turn with the other blocks.
class ProgramLoop {
 public:
  explicit ProgramLoop(Function& fn) : fn_(fn), out_(fn), program_(std::exchange(fn.block(Function::body()).ops, {})) {
    for (const char* name : {"grid_x", "grid_y", "grid_z"}) {
      // The `max` also keeps it out of tensor maps, which can name only the author's parameters.
      parameters_.push_back(
          out_.binary(OpKind::Max, fn_.addParameter(name, DType::I32), out_.integer({DType::I32}, 1)));
      sizes_.push_back(out_.cast(parameters_.back(), DType::U32));
    }
    block_ = out_.cast(out_.emit(OpKind::ProgramId, {}, {DType::I32}), DType::U32);
    blocks_ = out_.cast(out_.emit(OpKind::NumPrograms, {}, {DType::I32}), DType::U32);
  }

  void scheduleAll() {
    loop(shareOf(product(sizes_), block_), {}, [&](ValueId wave, const Values&) {
      run(split(unitAt(block_, wave), sizes_));
      return Values();
    });
    out_.yield();
  }

  /// Takes the programs in pairs from both ends of an axis, which evens out work that grows or shrinks steadily.
  void scheduleFolded(int axis) {
    Values counts = sizes_;
    counts[axis] = roundedUp(sizes_[axis], number(2));
    loop(binary(OpKind::Mul, shareOf(product(counts), block_), number(2)), {}, [&](ValueId wave, const Values&) {
      Values ids = split(unitAt(block_, binary(OpKind::Div, wave, number(2))), counts);
      const ValueId isFirst = binary(OpKind::Eq, binary(OpKind::Rem, wave, number(2)), number(0));
      const ValueId mirror = binary(OpKind::Sub, binary(OpKind::Sub, sizes_[axis], number(1)), ids[axis]);
      // The middle program of an odd number has no partner.
      const ValueId isNew = binary(OpKind::Or, isFirst, binary(OpKind::Ne, mirror, ids[axis]));
      ids[axis] = out_.select(isFirst, mirror, ids[axis]);
      const BlockId program = out_.region([&] {
        run(ids);
        return Values();
      });
      out_.create(OpKind::If, {isNew}, {}, {}, {program, out_.region([] { return Values(); })});
      return Values();
    });
    out_.yield();
  }

  /// Runs only the programs before the cutoff, group by group. Blocks take them round robin, and a group begins with
  /// the block after the one that took the last program of the group before.
  /// `original` describes the function as it was. Neighbouring blocks differ along `freeAxis`, which no guard looks at.
  void scheduleLive(const AnalyzedKernel& original, const Cutoff& cutoff, int freeAxis) {
    for (const OpId guard : cutoff.guards) fn_.op(guard).attributes = BranchAttributes{.isInStep = true};
    Values counts = sizes_;
    const ValueId groups = cutoff.groupAxis < 0 ? number(1) : std::exchange(counts[cutoff.groupAxis], number(1));
    // A block that has a program to itself need look at no other group.
    const ValueId isAlone = binary(OpKind::Eq, blocks_, product(sizes_));
    const ValueId firstGroup = out_.select(isAlone, binary(OpKind::Div, block_, product(counts)), number(0));
    const ValueId rank = binary(OpKind::Sub, block_, binary(OpKind::Mul, firstGroup, product(counts)));
    // The loop carries the rank of the block that begins the next group. All blocks agree on that, so it stays uniform.
    loop(out_.select(isAlone, number(1), groups), {number(0)}, [&](ValueId step, const Values& nextRank) {
      const ValueId group = binary(OpKind::Add, firstGroup, step);
      counts[cutoff.axis] = cutoff.emitReach(original, out_, asId(group), sizes_[cutoff.axis]);
      const ValueId ahead = binary(OpKind::Sub, rank, nextRank[0]);
      const ValueId first =
          out_.select(binary(OpKind::Lt, rank, nextRank[0]), binary(OpKind::Add, ahead, blocks_), ahead);
      loop(shareOf(product(counts), first), {}, [&](ValueId wave, const Values&) {
        Values ids = split(unitAt(first, wave), counts, freeAxis);
        if (cutoff.groupAxis >= 0) ids[cutoff.groupAxis] = group;
        run(ids);
        return Values();
      });
      return Values{binary(OpKind::Rem, binary(OpKind::Add, nextRank[0], product(counts)), blocks_)};
    });
    out_.yield();
  }

 private:
  ValueId number(int value) { return out_.integer({DType::U32}, value); }
  ValueId binary(OpKind kind, ValueId a, ValueId b) { return out_.binary(kind, a, b); }
  ValueId product(const Values& three) {
    return binary(OpKind::Mul, binary(OpKind::Mul, three[0], three[1]), three[2]);
  }

  ValueId roundedUp(ValueId value, ValueId divisor) {
    return binary(OpKind::Div, binary(OpKind::Add, value, binary(OpKind::Sub, divisor, number(1))), divisor);
  }

  /// The mask keeps in sight that an id is never negative.
  ValueId asId(ValueId value) { return out_.cast(binary(OpKind::And, value, number(INT32_MAX)), DType::I32); }

  /// How many of the units a block takes that starts at `first`, and which it takes in a given wave.
  ValueId shareOf(ValueId units, ValueId first) {
    return roundedUp(binary(OpKind::Sub, binary(OpKind::Max, units, first), first), blocks_);
  }
  ValueId unitAt(ValueId first, ValueId wave) { return binary(OpKind::Add, first, binary(OpKind::Mul, wave, blocks_)); }

  Values split(ValueId unit, const Values& counts, int fastest = 0) {
    const int middle = fastest == 0 ? 1 : 0;
    const ValueId row = binary(OpKind::Div, unit, counts[fastest]);
    Values ids(3, binary(OpKind::Div, row, counts[middle]));
    ids[fastest] = binary(OpKind::Rem, unit, counts[fastest]);
    ids[middle] = binary(OpKind::Rem, row, counts[middle]);
    return ids;
  }

  void loop(ValueId count, Values carried, const std::function<Values(ValueId, const Values&)>& body) {
    const std::vector<Type> types = out_.typesOf(carried);
    const BlockId inside = out_.region([&] {
      const ValueId counter = fn_.addArgument(out_.block, {DType::I32});
      Values arguments;
      for (const Type& type : types) arguments.push_back(fn_.addArgument(out_.block, type));
      return body(out_.cast(counter, DType::U32), arguments);
    });
    answer(OpKind::NumPrograms, inside, parameters_);
    carried.insert(carried.begin(), out_.cast(count, DType::I32));
    out_.create(OpKind::For, carried, types, LoopAttributes{.overPrograms = true, .isInStep = true}, {inside});
  }

  /// Moves the program's own operations here.
  void run(Values ids) {
    for (ValueId& id : ids) id = asId(id);
    for (const OpId id : program_) {
      if (fn_.op(id).kind != OpKind::Yield) out_.append(id);
    }
    answer(OpKind::ProgramId, out_.block, ids);
  }

  /// The launch's grid is no longer the author's, so the program must not ask the hardware about it.
  void answer(OpKind question, BlockId block, const Values& answers) {
    fn_.walk(block, [&](OpId id) {
      Op& op = fn_.op(id);
      if (op.kind == question) forward(op, answers[op.grid().axis]);
    });
  }

  Function& fn_;
  Builder out_;
  std::vector<OpId> program_;
  /// The grid's sizes, as given and as u32.
  Values parameters_;
  Values sizes_;
  ValueId block_;
  ValueId blocks_;
};

std::vector<OpId> branchesOf(const Function& fn) {
  std::vector<OpId> branches;
  fn.walk(Function::body(), [&](OpId id) {
    if (fn.op(id).kind == OpKind::If) branches.push_back(id);
  });
  return branches;
}

bool isLevel(const std::array<Trend, 3>& work) { return std::ranges::count(work, kLevel) == 3; }

}  // namespace

TileScheduler schedulePrograms(Function& fn) {
  const Function original = fn;
  const AnalyzedKernel kernel(original);
  const std::array<Trend, 3> work = workTrends(kernel);
  if (isLevel(work)) {
    ProgramLoop(fn).scheduleAll();
    return {.isPersistent = true};
  }
  if (const std::optional<Cutoff> cutoff = Cutoff::of(kernel); cutoff && isLevel(workTrends(kernel, cutoff->guards))) {
    int freeAxis = 0;
    while (freeAxis == cutoff->axis || freeAxis == cutoff->groupAxis) ++freeAxis;
    ProgramLoop(fn).scheduleLive(kernel, *cutoff, freeAxis);
    return {.isPersistent = true, .groupAxis = cutoff->groupAxis, .clusterAxis = freeAxis};
  }
  const auto uneven = std::ranges::find_if(work, [](Trend trend) { return trend != kLevel; });
  if (std::ranges::count(work, kLevel) == 2 && *uneven != kErratic) {
    ProgramLoop(fn).scheduleFolded(static_cast<int>(uneven - work.begin()));
    return {.isPersistent = true};
  }
  if (isLevel(workTrends(kernel, branchesOf(original)))) {
    // Which programs are idle is not known, so the hardware's scheduler is left enough blocks to even that out.
    constexpr int kRounds = 8;
    ProgramLoop(fn).scheduleAll();
    return {.isPersistent = true, .rounds = kRounds};
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (work[axis] == kRising) reverseAxis(fn, axis);
  }
  return {};
}

}  // namespace despina::gpu
