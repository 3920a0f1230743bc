#include "gpu/prepare/overlap_dots.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "ir/rewrite.h"

namespace despina::gpu {

using namespace ir;

namespace {

/// Of a thread's 255, what the two accumulators and the operand between them may take.
constexpr int kMostProductRegisters = 176;

/// A loop's body, cut into the parts that move against each other.
struct Parts {
  OpId last = kNoOp;
  /// The carried value that `last` adds to.
  size_t channel = 0;
  /// Up to the first dot; the work between the two; what must wait for the last dot; its right operand.
  std::vector<OpId> head, middle, tail, operand;
};

class LoopAnalysis {
 public:
  LoopAnalysis(const AnalyzedKernel& kernel, OpId loop)
      : kernel_(kernel), fn_(kernel.fn), loop_(loop), body_(fn_.block(fn_.op(loop).regions[0])) {}

  std::optional<Parts> cut(const Strategy& strategy) const {
    std::vector<OpId> dots = kernel_.dots;
    std::erase_if(dots, [&](OpId dot) { return !kernel_.structure.isWithin(dot, loop_); });
    const auto isPlain = [&](OpId dot) {
      return kernel_.loopOf(dot) == loop_ && strategy.isAsynchronous(fn_, fn_.op(dot));
    };
    if (dots.size() != 2 || !isPlain(dots[0]) || !isPlain(dots[1]) || fn_.mustRun(loop_)) return {};
    if (kernel_.integers.range(fn_.op(loop_).tripCount()).high <= kShortLoopIterations) return {};
    const Op& first = fn_.op(dots[0]);
    const Op& last = fn_.op(dots[1]);
    const int64_t bytes = bytesOf(fn_, first.result()) + bytesOf(fn_, last.result()) + bytesOf(fn_, last.lhs());
    if (bytes > int64_t{kMostProductRegisters} * 4 * strategy.threads().count()) return {};

    const std::vector<analysis::Use>& uses = kernel_.structure.uses(last.result());
    if (uses.size() != 1 || uses[0].op != body_.ops.back()) return {};
    Parts parts{dots[1], static_cast<size_t>(uses[0].operand)};
    const std::set<ValueId> afterSum = dependentsOf({body_.arguments[parts.channel + 1]});
    Values state(body_.arguments.begin() + 1, body_.arguments.end());
    state.push_back(first.result());
    if (!dependentsOf({first.result()}).contains(last.lhs()) || dependentsOf(state).contains(last.rhs()) ||
        afterSum.contains(first.result())) {
      return {};
    }

    // The operand's registers are still being read until the last dot is done, so the final step towards them
    // waits.
    const std::set<ValueId> afterOperand = dependentsOf({last.lhs()});
    std::vector<OpId> latest;
    for (const OpId id : body_.ops) {
      const Op& op = fn_.op(id);
      if (id == parts.last || op.kind == OpKind::Yield) continue;
      if (info(op.kind).family == Family::Control && !kernel_.isPlainBranch(id)) return {};
      const bool isHead = parts.head.empty() || parts.head.back() != dots[0];
      std::vector<OpId>& early = isHead ? parts.head : parts.middle;
      (afterOperand.contains(op.result()) ? latest : afterSum.contains(op.result()) ? parts.tail : early).push_back(id);
    }
    parts.tail.insert(parts.tail.end(), latest.begin(), latest.end());
    parts.operand = sliceOf(last.rhs());
    return parts;
  }

 private:
  std::set<ValueId> dependentsOf(const Values& roots) const {
    std::set<ValueId> found(roots.begin(), roots.end());
    for (const OpId id : body_.ops) {
      const Op& op = fn_.op(id);
      const Values inputs = kernel_.inputsOf(id);
      if (std::any_of(inputs.begin(), inputs.end(), [&](ValueId v) { return found.contains(v); })) {
        found.insert(op.results.begin(), op.results.end());
      }
    }
    return found;
  }

  /// The body's operations that the value needs, in order.
  std::vector<OpId> sliceOf(ValueId value) const {
    std::set<ValueId> needed{value};
    std::vector<OpId> slice;
    for (auto id = body_.ops.rbegin(); id != body_.ops.rend(); ++id) {
      const Op& op = fn_.op(*id);
      if (std::none_of(op.results.begin(), op.results.end(), [&](ValueId v) { return needed.contains(v); })) continue;
      for (const ValueId input : kernel_.inputsOf(*id)) needed.insert(input);
      slice.insert(slice.begin(), *id);
    }
    return slice;
  }

  const AnalyzedKernel& kernel_;
  const Function& fn_;
  OpId loop_;
  const Block& body_;
};

/// The new loop carries what the old one did, with the sum as it is before the last dot, and then that dot's
/// left operand.
class Rotation {
 public:
  Rotation(Function& fn, OpId loop, const Parts& parts)
      : fn_(fn), loop_(fn.op(loop)), body_(loop_.regions[0]), parts_(parts) {}

  /// Turns the loop into a branch on whether it runs at all.
  void run(Builder& before) {
    const ValueId count = loop_.tripCount();
    const Values initial(loop_.operands.begin() + 1, loop_.operands.end());
    const auto number = [&](int value) { return before.integer(fn_.type(count), value); };
    const ValueId one = number(1);
    const ValueId rest = before.binary(OpKind::Sub, count, one);

    Builder taken = before.at(fn_.addBlock());
    Values operands = iterate(taken, number(0), initial, kNoValue);
    const std::vector<Type> types = taken.typesOf(operands);
    operands.insert(operands.begin(), rest);

    Builder inside = before.at(fn_.addBlock());
    const ValueId previous = fn_.addArgument(inside.block, fn_.type(count));
    Values state;
    for (const Type& type : types) state.push_back(fn_.addArgument(inside.block, type));
    inside.yield(iterate(inside, inside.binary(OpKind::Add, previous, one), state, previous));

    state = fn_.op(taken.create(OpKind::For, operands, types, loop_.attributes, {inside.block})).results;
    state[parts_.channel] = finishProduct(taken, rest, state);
    state.pop_back();
    taken.yield(state);

    Builder skipped = before.at(fn_.addBlock());
    skipped.yield(initial);
    replace(loop_, OpKind::If, {before.binary(OpKind::Lt, number(0), count)}, {}, {taken.block, skipped.block});
  }

 private:
  ValueId finishProduct(Builder& out, ValueId iteration, const Values& state) {
    Cloner cloner(out);
    cloner.map(fn_.block(body_).arguments[0], iteration);
    cloner.clone(parts_.operand);
    const Op& last = fn_.op(parts_.last);
    return out.emit(OpKind::Dot, {state.back(), cloner[last.rhs()], state[parts_.channel]}, fn_.type(last.result()),
                    last.attributes);
  }

  /// One iteration short of its last dot. Unless `previous` is kNoValue, that iteration's is finished on the way.
  Values iterate(Builder& out, ValueId iteration, const Values& state, ValueId previous) {
    const Values& arguments = fn_.block(body_).arguments;
    Cloner cloner(out);
    cloner.map(arguments[0], iteration);
    for (size_t i = 1; i < arguments.size(); ++i) cloner.map(arguments[i], state[i - 1]);
    cloner.clone(parts_.head);
    if (previous != kNoValue) cloner.map(arguments[parts_.channel + 1], finishProduct(out, previous, state));
    cloner.clone(parts_.middle);
    cloner.clone(parts_.tail);

    const Op& last = fn_.op(parts_.last);
    Values next = fn_.yielded(body_);
    next[parts_.channel] = last.accumulator();
    next.push_back(last.lhs());
    for (ValueId& value : next) value = cloner[value];
    return next;
  }

  Function& fn_;
  Op& loop_;
  BlockId body_;
  const Parts& parts_;
};

}  // namespace

void overlapDots(Function& fn, const Strategy& strategy) {
  std::map<OpId, Parts> loops;
  {
    const AnalyzedKernel kernel(fn);
    for (const OpId dot : kernel.dots) {
      const OpId loop = kernel.loopOf(dot);
      if (loop == kNoOp || loops.contains(loop)) continue;
      if (std::optional<Parts> parts = LoopAnalysis(kernel, loop).cut(strategy)) loops.emplace(loop, *std::move(parts));
    }
  }
  forEachOp(fn, [&](OpId id, Builder& out) {
    if (const auto found = loops.find(id); found != loops.end()) Rotation(fn, id, found->second).run(out);
  });
}

}  // namespace despina::gpu
