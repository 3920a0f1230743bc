#include <algorithm>
#include <cmath>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"
#include "ir/element.h"

namespace despina::frontend {

namespace {

using syntax::Operator;

/// Whether `to` is a wider type of the same kind and shape, and so holds every value of `from`.
bool widens(const KernelType& from, const KernelType& to) {
  if (from.indirection > 0 || to.indirection > 0 || from.shape != to.shape || from.scalar == DType::I1) return false;
  if (bitWidth(from.scalar) >= bitWidth(to.scalar) || isFloat(from.scalar) != isFloat(to.scalar)) return false;
  return isFloat(to.scalar) || isSigned(to.scalar) || !isSigned(from.scalar);
}

}  // namespace

/// A run-time `if` under construction. Each side has its own block and its own copy of the state, and may be entered
/// any number of times before `join` merges the states. In a function on single elements both sides are emitted in
/// line, and merged by `select`.
class Interpreter::Fork {
 public:
  Fork(Interpreter& interpreter, Tensor condition)
      : in_(interpreter),
        emit_(interpreter.emit),
        condition_(std::move(condition)),
        outer_(emit_.builder.block),
        firstInner_(emit_.fn().valueCount()),
        states_{in_.state(), in_.state()} {
    in_.step(2 * std::ssize(in_.state().variables));
    if (emit_.elementwise) return;
    blocks_ = {emit_.fn().addBlock(), emit_.fn().addBlock()};
    op_ = emit_.builder.create(ir::OpKind::If, {condition_.id}, {}, {}, {blocks_[0], blocks_[1]});
  }

  State& side(int which) { return states_[which]; }

  void within(int which, const std::function<void()>& work) {
    std::swap(in_.state(), states_[which]);
    if (emit_.elementwise) {
      emit_.laneConditions.emplace_back(condition_, which == 0);
    } else {
      emit_.builder.block = blocks_[which];
    }
    work();
    if (emit_.elementwise) emit_.laneConditions.pop_back();
    emit_.builder.block = outer_;
    std::swap(in_.state(), states_[which]);
  }

  /// One value that is `first` or `second` by the condition, or Poison if they cannot be one. `what` names it.
  Value merge(const Value& first, const Value& second, std::string_view what) {
    if (std::optional<Value> merged = tryMerge(first, second)) return std::move(*merged);
    if (first.as<Poison>()) return first;
    if (second.as<Poison>()) return second;
    return Poison{
        "branch-mismatch",
        format("{} is {} on one side of a run-time branch, but {} on the other", what, describe(first),
               describe(second)),
        "both sides of this branch must give it one type and shape, or its condition must be a `tl.constexpr`",
        emit_.builder.location};
  }

  void join() {
    State& joined = in_.state();
    for (State& state : states_) {
      Variables& variables = state.variables;
      if (!state.may(Exit::None) && variables.size() > in_.frame_->outliving) variables.resize(in_.frame_->outliving);
    }
    auto& [first, second] = states_;
    joined.exits = first.exits | second.exits;
    if (joined.may(Exit::Return)) in_.frame_->returnsInBranch = true;
    if (!joined.must(Exit::Return)) joined.variables = mergeVariables();
    if (first.result && second.result) {
      joined.result = merge(*first.result, *second.result, "the result");
    } else if (first.result || second.result) {
      joined.result = first.result ? lift(0, *first.result) : lift(1, *second.result);
    }
    joined.code = merge(first.exitCode(), second.exitCode(), "the exit");
    if (emit_.elementwise) return;
    for (const int which : {0, 1}) emit_.builder.at(blocks_[which]).yield(std::move(yields_[which]));
  }

 private:
  Variables mergeVariables() {
    Variables merged;
    for (const int which : {0, 1}) {
      if (states_[which].must(Exit::Return)) continue;
      State& other = states_[1 - which];
      const Variables& variables = states_[which].variables;
      for (size_t i = 0; i < variables.size(); ++i) {
        const auto& [name, value] = variables[i];
        const bool inStep = i < other.variables.size() && other.variables[i].first == name;
        const Value* counterpart = inStep ? &other.variables[i].second : other.find(name);
        if (!counterpart || other.must(Exit::Return)) {
          merged.emplace_back(name, other.may(Exit::None) ? oneSided(name) : lift(which, value));
        } else if (which == 0) {
          merged.emplace_back(
              name, identical(value, *counterpart) ? value : merge(value, *counterpart, format("`{}`", name)));
        }
      }
    }
    return merged;
  }

  Value oneSided(std::string_view name) const {
    return Poison{"undefined-name",
                  format("`{}` is not defined here: only one side of a run-time branch assigns it", name),
                  "give it a value before this branch", emit_.builder.location};
  }

  /// Brings out a value of one side, where the other side will never look at it.
  Value lift(int which, const Value& value) {
    if (emit_.elementwise) return value;
    if (value.as<Function>()) return oneSided(value.as<Function>()->name());
    return mapTensors(value, [&](const Tensor& tensor) -> Value {
      if (static_cast<size_t>(tensor.id) < firstInner_) return tensor;
      return which == 0 ? choose(tensor, 0, tensor.type) : choose(0, tensor, tensor.type);
    });
  }

  Value choose(const Value& first, const Value& second, const KernelType& type) {
    if (emit_.elementwise) return emit_.select(condition_, emit_.cast(first, type), emit_.cast(second, type));
    for (const int which : {0, 1}) {
      emit_.builder.block = blocks_[which];
      yields_[which].push_back(emit_.convert(which == 0 ? first : second, type).id);
    }
    emit_.builder.block = outer_;
    return Tensor{emit_.fn().addResult(op_, lower(type)), type};
  }

  /// A value without the hints that one side has put on it.
  Value unhinted(Tensor tensor) const {
    while (static_cast<size_t>(tensor.id) >= firstInner_ && emit_.fn().definer(tensor.id, ir::OpKind::Hint)) {
      tensor.id = emit_.fn().definer(tensor.id)->operands[0];
    }
    return tensor;
  }

  std::optional<Value> mergeTensors(const Tensor& first, const Tensor& second) {
    if (identical(unhinted(first), unhinted(second))) return unhinted(first);
    KernelType type = first.type;
    type.readOnly = second.type.readOnly;
    if (emit_.elementwise) type.shape = second.shape();
    if (type != second.type) {
      if (in_.adopts(first, second.type)) return choose(first, second, second.type);
      if (in_.adopts(second, first.type)) return choose(first, second, first.type);
      if (widens(type, second.type)) return choose(first, second, second.type);
      return widens(second.type, type) ? std::optional(choose(first, second, first.type)) : std::nullopt;
    }
    type.readOnly = first.type.readOnly || second.type.readOnly;
    return choose(first, second, type);
  }

  std::optional<Value> tryMerge(const Value& first, const Value& second) {
    if (identical(first, second)) return first;
    const auto* a = first.as<Tensor>();
    const auto* b = second.as<Tensor>();
    if (a && b) return mergeTensors(*a, *b);
    if (first.isNumber() && second.isNumber()) {
      return choose(first, second, scalarType(promoteTypes(typeOf(first).scalar, typeOf(second).scalar)));
    }
    if (a || b) {
      const Tensor& tensor = a ? *a : *b;
      const Value& number = a ? second : first;
      return number.isNumber() && fits(number, tensor.dtype()) ? std::optional(choose(first, second, tensor.type))
                                                               : std::nullopt;
    }
    const auto* left = first.as<Composite>();
    const auto* right = second.as<Composite>();
    if (!left || !right || !left->hasFormOf(*right)) return std::nullopt;
    Values items;
    for (size_t i = 0; i < left->items.size(); ++i) {
      std::optional<Value> item = tryMerge(left->items[i], right->items[i]);
      if (!item) return std::nullopt;
      items.push_back(std::move(*item));
    }
    return left->with(std::move(items));
  }

  Interpreter& in_;
  Emitter& emit_;
  Tensor condition_;
  ir::BlockId outer_;
  size_t firstInner_;  ///< values from this id on were made inside
  std::array<State, 2> states_;
  ir::OpId op_ = ir::kNoOp;
  std::array<ir::BlockId, 2> blocks_{};
  std::array<ir::Values, 2> yields_;
};

Value Interpreter::condition(const Value& value) {
  if (isStrict()) portability::checkCondition(value);
  // Triton compiles both sides of a branch on a variable, whatever is known of it.
  const bool staysOpen = isStrict() && portability::isRunTime(value);
  const Value simplest = value.as<Tensor>() && !staysOpen ? emit.known(value) : value;
  const auto* tensor = simplest.as<Tensor>();
  if (!tensor) return truth(simplest);
  if (emit.elementwise) return emit.truth(simplest);
  if (ir::elementCount(tensor->shape()) > 1) {
    fail("tile-condition", format("a condition must be one value, not {}", describe(value)),
         "to choose element by element, use `tl.where`");
  }
  return emit.truth(emit.reshape(*tensor, {}));
}

std::optional<Value> Interpreter::literalOf(const Tensor& scalar) const {
  if (const auto found = provisional_.find(scalar.id); found != provisional_.end()) return found->second.literal;
  const Value number = emit.known(scalar);
  const bool hasDefaultType = scalar.dtype() == DType::I32 || scalar.dtype() == DType::F32;
  return number.isNumber() && hasDefaultType ? std::optional(number) : std::nullopt;
}

bool Interpreter::adopts(const Tensor& scalar, const KernelType& type) {
  const std::optional<Value> literal = literalOf(scalar);
  const DType dtype = lower(type).dtype;
  if (!literal || !fits(*literal, dtype)) return false;
  const double real = literal->real();
  const bool isExact = isFloat(dtype) ? std::isnan(real) || ir::decodeFloat(dtype, ir::encodeFloat(dtype, real)) == real
                                      : bitWidth(dtype) >= 32;
  if (const auto found = provisional_.find(scalar.id); isExact && found != provisional_.end()) {
    found->second.isConverted = true;
  }
  return isExact;
}

void Interpreter::ifStatement(const Stmt& stmt, Rest& rest) {
  const Value test = condition(evaluate(*stmt.items[0]));
  if (!test.as<Tensor>()) {
    rest.suites.emplace_back(isTrue(test) ? stmt.body : stmt.orElse);
    return;
  }
  Fork fork(*this, *test.as<Tensor>());
  fork.within(0, [&] { run(stmt.body); });
  fork.within(1, [&] { run(stmt.orElse); });
  if (isStrict()) {
    portability::checkSameTypes(variables(), fork.side(0).variables, "a run-time branch");
    portability::checkSameTypes(variables(), fork.side(1).variables, "a run-time branch");
    portability::checkSameTypes(fork.side(0).variables, fork.side(1).variables, "a run-time branch");
  }
  // When one side has left, what follows belongs to the other, and needs no guard.
  if (const bool firstGoesOn = fork.side(0).may(Exit::None); firstGoesOn != fork.side(1).may(Exit::None)) {
    fork.within(firstGoesOn ? 0 : 1, [&] { run(std::exchange(rest, {})); });
  }
  fork.join();
}

void Interpreter::branch(const Value& test, const std::function<void()>& ifTrue, const std::function<void()>& ifFalse) {
  if (!test.as<Tensor>()) return isTrue(test) ? ifTrue() : ifFalse();
  Fork fork(*this, *test.as<Tensor>());
  fork.within(0, ifTrue);
  fork.within(1, ifFalse);
  fork.join();
}

void Interpreter::unlessLeft(const std::function<void()>& work) {
  Fork fork(*this, emit.binary(Operator::Equal, state().code, static_cast<int>(Exit::None)));
  fork.side(0).exits = State::bit(Exit::None);
  fork.side(0).result.reset();
  fork.side(1).exits &= ~State::bit(Exit::None);
  fork.within(0, work);
  fork.join();
}

Value Interpreter::conditional(const Expr& expr) {
  const Value chooser = evaluate(expr[0]);
  if (chooser.as<Tensor>() && ir::elementCount(chooser.as<Tensor>()->shape()) > 1 && !emit.elementwise) {
    if (isStrict()) portability::refuse("`if` on a tile", "write `tl.where(condition, x, y)`");
    const Value ifTrue = evaluateEagerly([&] { return evaluate(expr[1]); });
    return emit.select(chooser, ifTrue, evaluateEagerly([&] { return evaluate(expr[2]); }));
  }
  const Value test = condition(chooser);
  if (!test.as<Tensor>()) {
    // A choice by a variable is a tensor in Triton, though the variable's value is known here.
    const Value chosen = evaluate(expr[isTrue(test) ? 1 : 2]);
    return chooser.as<Tensor>() && !chooser.as<Tensor>()->isConstexpr ? asVariable(chosen) : chosen;
  }
  Fork fork(*this, *test.as<Tensor>());
  std::array<Value, 2> values;
  for (const int which : {0, 1}) fork.within(which, [&] { values[which] = evaluate(expr[which + 1]); });
  if (isStrict()) portability::checkAlternatives(chooser, asVariable(values[0]), asVariable(values[1]));
  Value merged = fork.merge(values[0], values[1], "this expression");
  if (const auto* poison = merged.as<Poison>()) fail(poison->name, poison->message);
  fork.join();
  return merged;
}

void Interpreter::resume(Exit exit) {
  State& now = state();
  if (!now.may(exit)) return;
  const uint8_t others = now.exits & ~State::bit(exit) & ~State::bit(Exit::None);
  if (others != 0) now.code = emit.select(emit.binary(Operator::Equal, now.code, static_cast<int>(exit)), 0, now.code);
  now.exits = others | State::bit(Exit::None);
}

}  // namespace despina::frontend
