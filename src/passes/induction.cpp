#include "passes/induction.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/structure.h"
#include "ir/builder.h"
#include "ir/control.h"
#include "passes/hoist.h"

namespace despina::passes {

using namespace ir;

namespace {

/// One `+=`, `-=` or pointer advance by a value from outside the loop.
struct Step {
  OpKind kind;
  ValueId amount;
  int scale;
};

class Expander {
 public:
  explicit Expander(Function& fn) : fn_(fn), structure_(fn) {}

  /// Says whether anything changed.
  bool run() {
    visit(Function::body());
    fn_.walk(Function::body(), [&](OpId id) {
      for (ValueId& operand : fn_.op(id).operands) {
        while (replacements_[operand] != kNoValue) operand = replacements_[operand];
      }
    });
    return changed_;
  }

 private:
  void visit(BlockId block) {
    for (const OpId id : std::exchange(fn_.block(block).ops, {})) {
      Builder after(fn_, block, fn_.op(id).location);
      after.append(id);
      // Outer loops first: their steps are judged on the IR that `structure_` describes.
      if (fn_.op(id).kind == OpKind::For) expand(id, after);
      for (const BlockId region : fn_.op(id).regions) visit(region);
    }
  }

  /// The steps that lead from the carried value `current` to `next`, if that is all that happens to it.
  std::optional<std::vector<Step>> stepsOf(OpId loop, ValueId current, ValueId next) const {
    std::vector<Step> steps;
    while (next != current) {
      const Op* op = fn_.definer(next);
      if (op && op->kind == OpKind::Hint) {
        next = op->operands[0];
        continue;
      }
      if (!op || (op->kind != OpKind::Add && op->kind != OpKind::Sub && op->kind != OpKind::Offset))
        return std::nullopt;
      const int carried = op->kind == OpKind::Add && structure_.isWithin(op->operands[1], loop) ? 1 : 0;
      if (structure_.isWithin(op->operands[1 - carried], loop)) return std::nullopt;
      steps.push_back({op->kind, op->operands[1 - carried], op->kind == OpKind::Offset ? op->scale() : 0});
      next = op->operands[carried];
    }
    return steps;
  }

  ValueId advance(Builder& out, ValueId value, const std::vector<Step>& steps, ValueId times) {
    for (const Step& step : steps) {
      const DType dtype = step.kind == OpKind::Offset ? DType::I64 : fn_.dtype(value);
      const ValueId factor = out.broadcast(out.cast(times, dtype), fn_.shape(value));
      const ValueId total = out.binary(OpKind::Mul, out.cast(step.amount, dtype), factor);
      value = step.kind == OpKind::Offset ? out.offset(value, total, step.scale) : out.binary(step.kind, value, total);
    }
    return value;
  }

  void expand(OpId loop, Builder& after) {
    const Op& op = fn_.op(loop);
    const BlockId body = op.regions[0];
    for (size_t i = op.results.size(); i-- > 0;) {
      const ValueId current = fn_.block(body).arguments[i + 1];
      if (isFloat(fn_.dtype(current)) || fn_.dtype(current) == DType::I1) continue;
      const auto steps = stepsOf(loop, current, fn_.yielded(body)[i]);
      if (!steps) continue;

      const std::vector<OpId> rest = std::exchange(fn_.block(body).ops, {});
      Builder top = after.at(body);
      replacements_[current] = advance(top, op.operands[i + 1], *steps, fn_.block(body).arguments[0]);
      for (const OpId id : rest) top.append(id);

      const ValueId trips = after.binary(OpKind::Max, op.operands[0], after.integer(fn_.type(op.operands[0]), 0));
      replacements_[op.results[i]] = advance(after, op.operands[i + 1], *steps, trips);
      eraseChannel(fn_, loop, i);
      changed_ = true;
    }
  }

  Function& fn_;
  analysis::Structure structure_;
  IdMap<ValueId, ValueId> replacements_{kNoValue};
  bool changed_ = false;
};

}  // namespace

void expandInductions(Function& fn) {
  // An inner loop's total advance may turn out to be a fixed step of the loop around it.
  do {
    hoistInvariants(fn);
  } while (Expander(fn).run());
}

}  // namespace despina::passes
