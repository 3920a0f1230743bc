#include "passes/fusion/variation.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/overlap.h"
#include "ir/control.h"

namespace despina::passes::fusion {

using namespace ir;

namespace {

/// The integer that a cast or an offset extends to more bits, or kNoValue.
ValueId widenedOperand(const Function& fn, const Op& op) {
  if (op.kind != OpKind::Cast && op.kind != OpKind::Offset) return kNoValue;
  const ValueId operand = op.operands.back();
  const bool areIntegers = isInteger(fn.dtype(operand)) && !isFloat(fn.dtype(op.result()));
  return areIntegers && bitWidth(fn.dtype(operand)) < bitWidth(fn.dtype(op.result())) ? operand : kNoValue;
}

}  // namespace

Steps operator+(const Steps& left, const Steps& right) { return {left[0] + right[0], left[1] + right[1]}; }

Steps operator*(const Steps& steps, const Polynomial& factor) { return {steps[0] * factor, steps[1] * factor}; }

std::optional<int64_t> reachOf(const Steps& steps) {
  constexpr int64_t kLongestStep = 1 << 24;
  int64_t reach = 0;
  for (const Polynomial& step : steps) {
    const std::optional<int64_t> length = step.constant();
    if (!length || *length < -kLongestStep || *length > kLongestStep) return {};
    reach += std::abs(*length) * kMostMembers;
  }
  return reach;
}

Source::Source(const Function& fn) : fn(fn), structure(fn), integers(fn, structure) {
  fn.walk(Function::body(), [&](OpId id) {
    if (info(fn.op(id).kind).effect == Effect::Writes) writes.push_back(id);
  });
}

bool Source::isRepeatable(OpId id) const {
  const Op& op = fn.op(id);
  if (op.kind == OpKind::Load) {
    return std::ranges::none_of(
        writes, [&](OpId write) { return analysis::mayOverlap(fn, structure, op.pointer(), fn.op(write).pointer()); });
  }
  if (info(op.kind).family != Family::Control) return !fn.hasEffects(id);
  const auto isScalar = [&](ValueId value) { return fn.type(value).isScalar(); };
  const auto isScalarWork = [&](OpId inner) {
    return std::ranges::all_of(fn.op(inner).operands, isScalar) &&
           std::ranges::all_of(fn.op(inner).results, isScalar) && isRepeatable(inner);
  };
  return std::ranges::all_of(op.regions,
                             [&](BlockId region) { return std::ranges::all_of(fn.block(region).ops, isScalarWork); });
}

Values Source::inputsOf(OpId id) const {
  Values inputs = fn.op(id).operands;
  for (const BlockId region : fn.op(id).regions) {
    fn.walk(region, [&](OpId inner) {
      std::ranges::copy_if(fn.op(inner).operands, std::back_inserter(inputs),
                           [&](ValueId operand) { return !structure.isWithin(operand, id); });
    });
  }
  return inputs;
}

OpId Source::loopAround(OpId id) const {
  OpId outer = structure.parentOf(id);
  while (outer != kNoOp && !isLoop(fn.op(outer).kind)) outer = structure.parentOf(outer);
  return outer;
}

Variation::Variation(const Source& source, std::vector<Direction> directions)
    : source(source), directions(std::move(directions)), fn_(source.fn) {
  // A new assumption takes variation away, so all starts again. Otherwise variation only grows, round the loops.
  for (size_t assumptions = SIZE_MAX; hasChanged_ || assumptions != assumedUniform_.size();) {
    if (std::exchange(assumptions, assumedUniform_.size()) != assumedUniform_.size()) {
      variesIn_ = {};
      guesses_.clear();
      guessesAtData_ = 0;
    }
    hasChanged_ = false;
    visit(Function::body());
  }
}

void Variation::record(ValueId value, DirectionSet found) {
  hasChanged_ |= (found & ~variesIn_[value]) != 0;
  variesIn_[value] |= found;
}

Variation::DirectionSet Variation::directionsOf(const Values& values) const {
  DirectionSet found = 0;
  for (const ValueId value : values) found |= variesIn_[value];
  return found;
}

void Variation::visit(BlockId block) {
  for (const OpId id : fn_.block(block).ops) {
    const Op& op = fn_.op(id);
    if (op.kind == OpKind::Yield) continue;
    if (info(op.kind).family == Family::Control && !source.isRepeatable(id)) {
      visitControl(id);
    } else if (!op.results.empty() && fn_.type(op.result()).isScalar()) {
      visitScalar(id, directionsOf(source.inputsOf(id)));
    } else {
      for (const ValueId result : op.results) record(result, directionsOf(op.operands));
    }
  }
}

void Variation::visitControl(OpId id) {
  const Op& op = fn_.op(id);
  if (op.kind == OpKind::If && varies(op.condition())) {
    if (source.loopAround(id) != kNoOp) throw Declined{"neighbours may branch apart within a loop"};
    assumeUniform(op.condition());
  }
  for (const BlockId region : op.regions) visit(region);
  if (op.kind == OpKind::While && varies(fn_.yielded(op.regions[0])[0]))
    throw Declined{"neighbours may leave a `while` loop at different times"};

  const auto channels = channelsOf(fn_, id);
  for (size_t i = 0; i < op.results.size(); ++i) {
    DirectionSet found = op.kind == OpKind::For ? variesIn_[op.tripCount()] : 0;
    for (const auto& list : channels.sources) found |= variesIn_[list[i]];
    for (const auto& list : channels.arguments) record(list[i], found);
    record(op.results[i], found);
  }
}

void Variation::visitScalar(OpId id, DirectionSet inputs) {
  const Op& op = fn_.op(id);
  if (inputs == 0 && op.kind != OpKind::ProgramId) return;
  std::optional<Steps> steps = assumedUniform_.contains(id) ? std::nullopt : proveSteps(op);
  if (!steps && source.loopAround(id) == kNoOp && (steps = guessSteps(id))) {
    guesses_.insert(id);
    if (op.kind == OpKind::Load || !op.regions.empty()) guessesAtData_ |= inputs;
  }
  if (steps) inputs = ((*steps)[0].isZero() ? 0 : 1) | ((*steps)[1].isZero() ? 0 : 2);
  for (const ValueId result : op.results) {
    steps_[result] = steps;
    record(result, inputs);
  }
}

void Variation::assumeUniform(ValueId scalar) {
  if (fn_.definer(scalar) == nullptr || fn_.definer(scalar)->results.size() != 1)
    throw Declined{"neighbours may branch apart"};
  assumedUniform_.insert(fn_.definerId(scalar));
}

std::optional<Steps> Variation::proveSteps(const Op& op) const {
  if (op.kind == OpKind::ProgramId) {
    Steps steps;
    for (size_t i = 0; i < directions.size(); ++i) {
      const auto [gridAxis, stride] = directions[i];
      if (gridAxis == op.grid().axis) steps[i] = stride == kNoValue ? 1 : source.integers.congruent(stride);
    }
    return steps;
  }
  const auto isLinear = [&](ValueId value) {
    return !isFloat(fn_.dtype(value)) && bitWidth(fn_.dtype(value)) >= 32 && stepsOf(value);
  };
  if (!isElementwise(op.kind) || isFloat(fn_.dtype(op.result())) || bitWidth(fn_.dtype(op.result())) < 32) return {};
  if (!std::ranges::all_of(op.operands, isLinear)) return {};

  const auto steps = [&](int i) { return stepsOf(op.operands[i]).value_or(Steps{}); };
  if (const ValueId narrow = widenedOperand(fn_, op); narrow != kNoValue && varies(narrow)) {
    // Two values of a narrow range cannot lie a whole turn apart.
    const analysis::Range range = source.integers.range(narrow);
    const std::optional<int64_t> reach = reachOf(stepsOf(narrow).value_or(Steps{}));
    if (!reach || range.high - range.low + *reach > UINT32_MAX) return {};
  }
  switch (op.kind) {
    case OpKind::Add: return steps(0) + steps(1);
    case OpKind::Sub: return steps(0) + steps(1) * -1;
    case OpKind::Neg: return steps(0) * -1;
    case OpKind::Hint: return steps(0);
    case OpKind::Cast:
    case OpKind::Offset: return stepsOnceWidened(op);
    case OpKind::Mul:
      if (varies(op.lhs()) && varies(op.rhs())) return {};
      return varies(op.lhs()) ? steps(0) * source.integers.congruent(op.rhs())
                              : steps(1) * source.integers.congruent(op.lhs());
    default: return {};
  }
}

/// For a cast or an offset, provided that the integer does not wrap between neighbours.
std::optional<Steps> Variation::stepsOnceWidened(const Op& op) const {
  const std::optional<Steps> integer = stepsOf(op.operands.back());
  if (op.kind == OpKind::Cast || !integer) return integer;
  const std::optional<Steps> pointer = stepsOf(op.lhs());
  return pointer ? std::optional(*pointer + *integer * op.scale()) : std::nullopt;
}

std::optional<Steps> Variation::guessSteps(OpId id) {
  const Op& op = fn_.op(id);
  if (assumedUniform_.contains(id)) return Steps{};
  // An integer from memory says where to find more, as an expert's number or a sequence's start does.
  const bool looksUp = op.kind == OpKind::Load || isLoop(op.kind);
  if (looksUp && std::ranges::none_of(op.results, [&](ValueId result) { return isFloat(fn_.dtype(result)); }))
    return Steps{};
  if (widenedOperand(fn_, op) != kNoValue) return stepsOnceWidened(op);
  if ((op.kind != OpKind::Div && op.kind != OpKind::Rem) || !isInteger(fn_.dtype(op.result()))) return {};

  if (stepsOf(op.lhs()) && !stepsOf(op.rhs())) assumeUniform(op.rhs());
  const std::optional<Steps> quotient = quotientStepsOf(op);
  if (!quotient || op.kind == OpKind::Div) return quotient;
  Steps remainder = stepsOf(op.lhs()).value_or(Steps{});
  for (int i = 0; i < kMostDirections; ++i) {
    if (!(*quotient)[i].isZero()) remainder[i] = 0;
  }
  return remainder;
}

std::optional<Steps> Variation::quotientStepsOf(const Op& division) const {
  const bool divides = division.kind == OpKind::Div || division.kind == OpKind::Rem;
  if (!divides || !isInteger(fn_.dtype(division.result())) || varies(division.rhs())) return {};
  const std::optional<Steps> dividend = stepsOf(division.lhs());
  if (!dividend) return {};
  const bool isAtMostOne = source.integers.range(division.rhs()).high == 1;
  const Polynomial divisor = isAtMostOne ? 1 : source.integers.congruent(division.rhs());
  Steps quotient;
  for (size_t i = 0; i < directions.size(); ++i) {
    const Polynomial& step = (*dividend)[i];
    const int64_t fixedDivisor = divisor.constant().value_or(0);
    const bool isOfIds =
        step == 1 || (directions[i].stride != kNoValue && step == source.integers.congruent(directions[i].stride));
    if (step.isZero()) continue;
    if (step == divisor) {
      quotient[i] = 1;
    } else if (fixedDivisor > 0 && step.constant() > 0 && step.constantTerm() % fixedDivisor == 0) {
      quotient[i] = step.constantTerm() / fixedDivisor;
    } else if (!isOfIds) {
      return {};
    }
  }
  return quotient;
}

}  // namespace despina::passes::fusion
