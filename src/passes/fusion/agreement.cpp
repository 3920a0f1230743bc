#include "passes/fusion/agreement.h"

#include <algorithm>

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// Follows the leader through one block of the source, and into the branches that hold guesses.
class GuessTester {
 public:
  GuessTester(const Variation& variation, Builder out, Testing testing, Lookup known)
      : variation_(variation),
        testing_(testing),
        fn_(variation.source.fn),
        out_(out),
        leader_(variation.source, out, std::move(known)) {}

  void run(BlockId block, std::vector<Candidate>& candidates) {
    for (const OpId id : fn_.block(block).ops) {
      const auto isInside = [&](OpId guess) { return variation_.source.structure.isWithin(guess, id); };
      if (variation_.guesses().contains(id)) {
        test(id, candidates);
      } else if (fn_.op(id).kind == OpKind::If && std::ranges::any_of(variation_.guesses(), isInside)) {
        enterBranch(id, candidates);
      }
    }
  }

 private:
  void enterBranch(OpId id, std::vector<Candidate>& candidates) {
    const ValueId condition = leader_(fn_.op(id).condition());
    std::vector<BlockId> regions;
    for (const BlockId region : fn_.op(id).regions) {
      Builder inside = out_.at(out_.fn.addBlock());
      const auto known = [&](ValueId v) { return variation_.source.structure.isWithin(v, id) ? kNoValue : leader_(v); };
      std::vector<Candidate> tested = candidates;
      GuessTester(variation_, inside, testing_, known).run(region, tested);
      Values answers;
      for (const Candidate& candidate : tested) answers.push_back(candidate.agrees);
      inside.yield(answers);
      regions.push_back(inside.block);
    }
    const OpId branch = out_.create(OpKind::If, {condition}, {candidates.size(), Type{DType::I1}}, {}, regions);
    for (size_t i = 0; i < candidates.size(); ++i) candidates[i].agrees = out_.fn.op(branch).results[i];
  }

  void test(OpId id, std::vector<Candidate>& candidates) {
    const Op& op = fn_.op(id);
    const std::optional<Steps> quotient = variation_.quotientStepsOf(op);
    if (testing_ == Testing::Quick && quotient && fn_.dtype(op.result()) == DType::I32 &&
        !variation_.isAssumedUniform(id))
      return testDivision(op, *quotient, candidates);
    for (Candidate& candidate : candidates) candidate.agrees = testByRepeating(id, candidate);
  }

  /// The candidate's operands are right if it has agreed so far, and only then may it load.
  ValueId testByRepeating(OpId id, const Candidate& candidate) {
    Builder tried = out_.at(out_.fn.addBlock());
    const Indices place{number(candidate.place[0]), number(candidate.place[1])};
    Recomputer member = Recomputer::forMember(variation_, tried, std::ref(leader_), place);
    const Values actual = member.repeat(id);
    ValueId isRight = tried.boolean(true);
    for (size_t i = 0; i < actual.size(); ++i)
      isRight = tried.binary(OpKind::And, isRight, tried.binary(OpKind::Eq, actual[i], member(fn_.op(id).results[i])));
    tried.yield({isRight});
    Builder skipped = out_.at(out_.fn.addBlock());
    skipped.yield({skipped.boolean(false)});
    const OpId branch = out_.create(OpKind::If, {candidate.agrees}, {{DType::I1}}, {}, {tried.block, skipped.block});
    return out_.fn.op(branch).result();
  }

  /// Needs no division but the leader's. Along a direction in which the quotient is guessed to grow, the dividend must
  /// grow by just that many divisors; along any other, the remainder must have room.
  void testDivision(const Op& op, const Steps& quotient, std::vector<Candidate>& candidates) {
    const ValueId dividend = leader_(op.lhs());
    const ValueId divisor = leader_(op.rhs());
    const Steps steps = variation_.stepsOf(op.lhs()).value_or(Steps{});
    // So bounded, no member's dividend overflows.
    const auto isModest = [&](ValueId value, int32_t most) {
      return out_.binary(OpKind::Le, out_.cast(value, DType::U32), out_.integer({DType::U32}, most));
    };
    constexpr int32_t kHalf = INT32_MAX / 2;
    ValueId isRegular = both(isModest(dividend, kHalf), out_.binary(OpKind::Lt, number(0), divisor));
    Indices remainderSteps;
    for (int i = 0; i < kMostDirections; ++i) {
      const ValueId step = evaluate(out_, steps[i], DType::I32, std::ref(leader_));
      isRegular = both(isRegular, isModest(step, kHalf / kMostMembers));
      remainderSteps[i] = quotient[i].isZero() ? step : number(0);
      if (quotient[i].isZero()) continue;
      const ValueId growth = out_.binary(OpKind::Mul, number(quotient[i].constantTerm()), divisor);
      isRegular = both(isRegular, out_.binary(OpKind::Eq, step, growth));
    }
    const ValueId room = out_.binary(OpKind::Sub, divisor, out_.binary(OpKind::Rem, dividend, divisor));
    for (Candidate& candidate : candidates) {
      const auto along = [&](int i) { return out_.binary(OpKind::Mul, remainderSteps[i], number(candidate.place[i])); };
      const ValueId first = along(0);
      const ValueId fits = out_.binary(OpKind::Lt, out_.binary(OpKind::Add, first, along(1)), room);
      candidate.agrees = both(candidate.agrees, both(isRegular, fits));
    }
  }

  ValueId number(int64_t value) { return out_.integer({DType::I32}, value); }
  ValueId both(ValueId first, ValueId second) { return out_.binary(OpKind::And, first, second); }

  const Variation& variation_;
  Testing testing_;
  const Function& fn_;
  Builder out_;
  Recomputer leader_;
};

}  // namespace

void testGuesses(Builder& out, const Variation& variation, const Group& group, Testing testing,
                 std::vector<Candidate>& candidates) {
  const Function& fn = variation.source.fn;
  const auto known = [&](ValueId value) { return fn.parameterIndex(value) ? value : group.answer(fn, value); };
  GuessTester(variation, out, testing, known).run(Function::body(), candidates);
}

}  // namespace despina::passes::fusion
