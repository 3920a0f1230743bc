#include "gpu/plan/registers.h"

#include <algorithm>
#include <numeric>

#include "ir/control.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// For addresses, counters and temporaries.
constexpr int kOverhead = 32;

int roundedDown(int registers) { return registers / TargetInfo::kRegisterUnit * TargetInfo::kRegisterUnit; }

/// How many registers hold tiles at each point, with the operations numbered in the order of the text.
class Pressure {
 public:
  Pressure(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts)
      : kernel_(kernel), fn_(kernel.fn), plan_(plan), layouts_(layouts) {
    number(Function::body());
  }

  int peak() const {
    std::vector<int> changes(clock_ + 1);
    const auto hold = [&](ValueId value, int from) {
      if (fn_.type(value).isScalar() || isFleeting(value)) return;
      const int registers = layouts_.of(value).registerCount() * bitWidth(fn_.dtype(value)) / 32;
      changes[from] += registers;
      std::set<ValueId> seen;
      changes[std::max(from, lastUse(value, value, seen))] -= registers;
    };
    fn_.walk(Function::body(), [&](OpId id) {
      for (const ValueId result : fn_.op(id).results) hold(result, ends_[id]);
      for (const BlockId region : fn_.op(id).regions) {
        for (const ValueId argument : fn_.block(region).arguments) hold(argument, begins_[fn_.block(region).ops[0]]);
      }
    });
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return *std::max_element(changes.begin(), changes.end());
  }

 private:
  void number(BlockId block) {
    for (const OpId id : fn_.block(block).ops) {
      begins_[id] = ++clock_;
      for (const BlockId region : fn_.op(id).regions) number(region);
      ends_[id] = clock_;
    }
  }

  /// Whether each element can be used up as soon as it is made, so that the tile as a whole takes no registers.
  bool isFleeting(ValueId value) const {
    if (layouts_.isRematerialized[value]) return true;
    const std::vector<analysis::Use>& uses = kernel_.structure.uses(value);
    const Op* op = fn_.definer(value);
    return op && isElementwise(op->kind) && std::all_of(uses.begin(), uses.end(), [&](analysis::Use use) {
             const OpKind kind = fn_.op(use.op).kind;
             return (isElementwise(kind) || kind == OpKind::Store) &&
                    kernel_.structure.blockOf(use.op) == kernel_.structure.blockOf(value);
           });
  }

  /// Of the registers of `held`, by way of `value`, which is `held` or a fleeting tile made from it.
  int lastUse(ValueId held, ValueId value, std::set<ValueId>& seen) const {
    int last = 0;
    if (!seen.insert(value).second) return last;
    for (const analysis::Use use : kernel_.structure.uses(value)) {
      const Op& user = fn_.op(use.op);
      if (user.results.size() == 1 && !fn_.type(user.result()).isScalar() && isFleeting(user.result())) {
        last = std::max(last, lastUse(held, user.result(), seen));
        continue;
      }
      if (user.kind == OpKind::Dot && use.operand < 2) {
        const DotPlan& dot = plan_.dots.at(use.op);
        if ((dot.left.value == value ? dot.left : dot.right).buffer >= 0) continue;
        // The dot may stay in flight.
        last = std::max(last, begins_[fn_.block(kernel_.structure.blockOf(use.op)).ops.back()]);
      }
      last = std::max(last, begins_[use.op]);
      for (OpId outer = kernel_.structure.parentOf(use.op); outer != kNoOp; outer = kernel_.structure.parentOf(outer)) {
        if (isLoop(fn_.op(outer).kind) && !kernel_.structure.isWithin(held, outer)) last = std::max(last, ends_[outer]);
      }
    }
    return last;
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  const Plan& plan_;
  const Layouts& layouts_;
  IdMap<OpId, int> begins_;
  IdMap<OpId, int> ends_;
  int clock_ = 0;
};

}  // namespace

Registers Registers::share(const TargetInfo& target, const Plan& plan, int blocks, int needed, int limit) {
  const int consumers = plan.strategy.warps;
  if (!plan.hasProducer()) return {.atLaunch = std::min(target.registersPerThread(consumers, blocks), limit)};
  const int warps = consumers + kWarpsPerGroup;
  Registers shares{.atLaunch = std::min(target.registersPerThread(warps, blocks), limit)};
  // The producer is kept short only if the others may be in need.
  const int leastForTma = target.mapStyle == MapStyle::Wrapping ? 24 : 40;
  const auto [least, most] = plan.producerWarps() > 1 ? std::pair(56, 88) : std::pair(leastForTma, 56);
  const int spare = (shares.atLaunch * warps - (needed + TargetInfo::kRegisterUnit) * consumers) / kWarpsPerGroup;
  shares.producer = std::min(roundedDown(std::clamp(spare, least, most)), shares.atLaunch);
  shares.consumer =
      roundedDown(std::min((shares.atLaunch * warps - shares.producer * kWarpsPerGroup) / consumers, limit));
  return shares;
}

int Registers::mostColumns() const {
  // A thread holds half a register for each column.
  return 2 * static_cast<int>(std::bit_floor<unsigned>(std::max(atLaunch - kOverhead, 8)));
}

int estimateRegisters(const AnalyzedKernel& kernel, const Plan& plan, const Layouts& layouts) {
  constexpr int kShiftedRow = 32;
  const bool shifts = std::ranges::any_of(plan.buffers, &Buffer::isShifted);
  // Fitted to the least with which the assembler keeps attention's dots asynchronous.
  return Pressure(kernel, plan, layouts).peak() * 9 / 8 + kOverhead + 4 + (shifts ? kShiftedRow : 0);
}

}  // namespace despina::gpu
