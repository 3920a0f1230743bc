#include <algorithm>
#include <map>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"

namespace despina::frontend {
namespace {

using ir::OpKind;
using syntax::ExprKind;
using syntax::Operator;
using syntax::StmtKind;

/// Whether two values differ at most in which tensors they hold.
bool haveSameTypes(const Value& left, const Value& right) {
  const auto anonymous = [](const Tensor& tensor) { return Tensor{.type = tensor.type}; };
  return identical(mapTensors(left, anonymous), mapTensors(right, anonymous));
}

/// A `range` as the IR wants it: for k below `count`, the variable is `start + k * step`.
struct Counting {
  Tensor count;
  Value start;
  Value step;
  DType dtype{};  ///< of the variable
  int stages = 0;
};

/// How many steps of a positive `stride` start below `high`, for 32-bit bounds. It is worked out in 64 bits, where
/// their distance cannot overflow; a later pass narrows what it can. An empty range may get a negative count.
Tensor countShortRange(Emitter& emit, const Tensor& low, const Tensor& high, const Value& stride) {
  const auto wide = [&](const Value& part) { return emit.cast(part, DType::I64, {.implicit = true}); };
  const Tensor distance = emit.binary(Operator::Subtract, wide(high), wide(low));
  if (identical(stride, 1)) return distance;
  if (!stride.as<Tensor>()) {
    const Tensor padded = emit.binary(Operator::Add, distance, emit.binary(Operator::Subtract, wide(stride), 1));
    const Tensor count = emit.binary(Operator::FloorDivide, padded, stride);
    return stride.real() > 2 ? emit.cast(count, DType::I32, {.implicit = true}) : count;
  }
  const auto positive = [&](const Value& part) { return emit.arithmetic(OpKind::Max, {wide(part), 1}); };
  const Tensor last = emit.binary(Operator::Subtract, positive(distance), 1);
  const Tensor count = emit.binary(Operator::Add, emit.binary(Operator::FloorDivide, last, positive(stride)), 1);
  return emit.select(emit.binary(Operator::And, emit.binary(Operator::Less, low, high), stride), count, 0);
}

/// The same for 64-bit bounds, whose distance is exact as a uint64.
Tensor countLongRange(Emitter& emit, const Tensor& low, const Tensor& high, const Value& stride) {
  Tensor count = emit.cast(emit.binary(Operator::Subtract, high, low), DType::U64);
  if (!identical(stride, 1)) {
    const Tensor last = emit.binary(Operator::Subtract, count, 1);
    count = emit.binary(Operator::Add, emit.binary(Operator::FloorDivide, last, emit.cast(stride, DType::U64)), 1);
  }
  // No loop gets as far as step 2^63.
  if (stride.as<Tensor>() || stride.real() <= 2) count = emit.arithmetic(OpKind::Min, {count, Integer(INT64_MAX)});
  count = emit.cast(count, DType::I64);
  Tensor runs = emit.binary(Operator::Less, low, high);
  if (stride.as<Tensor>()) runs = emit.binary(Operator::And, runs, stride);
  const Value settled = emit.known(runs);
  return settled.as<Tensor>() ? emit.select(runs, count, 0) : isTrue(settled) ? count : emit.zero(count.type);
}

Counting countIterations(Emitter& emit, const Composite& range) {
  const Values& parts = range.items;
  Counting counting{
      .start = emit.known(parts[0]), .step = emit.known(parts[2]), .stages = static_cast<int>(parts[3].real())};
  counting.dtype =
      promoteTypes(promoteTypes(typeOf(parts[0]).scalar, typeOf(parts[1]).scalar), typeOf(parts[2]).scalar);
  const DType boundType = bitWidth(counting.dtype) < 32 ? DType::I32 : counting.dtype;
  Tensor low = emit.cast(parts[0], boundType, {.implicit = true});
  Tensor high = emit.cast(parts[1], boundType, {.implicit = true});
  Value stride = counting.step;
  if (identical(counting.start, 0) && identical(stride, 1) && isSigned(boundType)) {
    counting.count = high;
    return counting;
  }
  if (const auto* dynamic = stride.as<Tensor>(); dynamic && isSigned(dynamic->dtype())) {
    const Tensor descends = emit.binary(Operator::Less, stride, 0);
    std::tie(low, high) = std::pair{emit.select(descends, high, low), emit.select(descends, low, high)};
    stride = emit.arithmetic(OpKind::Abs, {emit.cast(stride, DType::I64, {.implicit = true})});
  } else if (stride.real() < 0) {
    std::swap(low, high);
    stride = applyToConstant(Operator::Negate, stride);
  }
  counting.count = (bitWidth(boundType) == 32 ? countShortRange : countLongRange)(emit, low, high, stride);
  return counting;
}

}  // namespace

/// What building a loop has taught about its variables. When the loop around it is built again, this one starts from
/// there; learning everything anew would double the work at each level of a nest.
struct Interpreter::LoopMemory {
  /// A variable that was `first` on entry was `last` after the body.
  struct Lesson {
    std::string_view name;
    Value first;
    Value last;
  };
  /// A statement, and where the calls that led to it are written.
  using Place = std::pair<const Stmt*, std::vector<uint32_t>>;

  std::vector<Lesson> lessons;
  /// Variables that begin as literals, but keep their types and so cannot be converted like one.
  std::vector<std::string_view> firm;
  /// Unrolling may reach a place several times.
  std::map<Place, std::vector<std::unique_ptr<LoopMemory>>> inner;
  std::map<Place, size_t> visits;

  LoopMemory& enter(const Place& place) {
    auto& memories = inner[place];
    const size_t visit = visits[place]++;
    if (visit == memories.size()) memories.push_back(std::make_unique<LoopMemory>());
    return *memories[visit];
  }
};

/// A run-time loop under construction.
///
/// Every tensor in a variable that the body may assign is carried. If the body turns out to change a compile-time
/// number, or to give a variable another type, it is built again: with that number carried too, with a literal
/// converted to the new type, or else with that variable poisoned. Afterwards whatever the body left alone is dropped
/// from the carried values, so that the bounds and strides inside a block pointer are plainly invariant.
class Interpreter::Loop {
 public:
  Loop(Interpreter& interpreter, const Stmt& stmt, std::optional<Counting> counting)
      : in_(interpreter),
        emit_(interpreter.emit),
        fn_(emit_.fn()),
        stmt_(stmt),
        counting_(std::move(counting)),
        outer_(emit_.builder.block),
        assigned_(assignedNames(stmt)),
        original_(in_.state().variables),
        entry_(in_.state()) {}

  void build() {
    const size_t outliving = std::exchange(in_.frame_->outliving, entry_.variables.size());
    LoopMemory outermost;
    memory_ = in_.loopMemory_ ? &in_.loopMemory_->enter(place()) : &outermost;
    LoopMemory* around = std::exchange(in_.loopMemory_, memory_);
    recall();
    do {
      memory_->visits.clear();
      buildBody();
    } while (!settle());
    in_.loopMemory_ = around;
    in_.frame_->outliving = outliving;
    State end = std::move(in_.state());
    collectCarried(end);
    const ir::OpId op = counting_ && end.must(Exit::None) ? createFor() : createWhile(end);
    continueAfter(end, fn_.op(op).results);
  }

 private:
  struct Carried {
    ir::ValueId initial;
    ir::ValueId argument;
    ir::ValueId next;
  };

  bool isAssigned(std::string_view name) const { return isAmong(assigned_, name); }

  LoopMemory::Place place() const {
    LoopMemory::Place place{&stmt_, {}};
    for (ir::LocationId call = in_.frame_->caller; call != ir::kNowhere; call = fn_.location(call).caller) {
      place.second.push_back(fn_.location(call).range.begin);
    }
    return place;
  }

  /// Starts a block, with an argument for each carried tensor.
  ir::BlockId enterBlock() {
    const ir::BlockId block = emit_.builder.block = fn_.addBlock();
    if (counting_) fn_.addArgument(block, lower(counting_->count.type));
    in_.step(2 * std::ssize(entry_.variables));
    in_.state() = entry_;
    for (auto& [name, value] : in_.state().variables) {
      if (!isAssigned(name)) continue;
      const bool isFirm = std::find(memory_->firm.begin(), memory_->firm.end(), name) != memory_->firm.end();
      value = mapTensors(value, [&](const Tensor& tensor) {
        const ir::ValueId argument = fn_.addArgument(block, lower(tensor.type));
        if (std::optional<Value> literal = isFirm ? std::nullopt : in_.literalOf(tensor)) {
          in_.provisional_[argument] = {std::move(*literal)};
          provisional_.emplace_back(name, argument);
        }
        return Tensor{argument, tensor.type};
      });
    }
    return block;
  }

  void buildBody() {
    provisional_.clear();
    if (!counting_) {
      test_ = enterBlock();
      goesOn_ = emit_.tensor(in_.condition(in_.evaluate(*stmt_.items[0]))).id;
    }
    body_ = enterBlock();
    if (counting_) in_.assign(*stmt_.items[0], loopVariable());
    in_.run(stmt_.body, Exit::Continue);
    in_.resume(Exit::Continue);
    emit_.builder.block = outer_;
  }

  Tensor loopVariable() {
    const KernelType type = scalarType(counting_->dtype);
    const auto typed = [&](const Value& part) { return emit_.cast(part, type, {.implicit = true}); };
    Tensor value = typed(Tensor{fn_.block(body_).arguments.front(), counting_->count.type});
    if (!identical(counting_->step, 1)) value = emit_.binary(Operator::Multiply, value, typed(counting_->step));
    return identical(counting_->start, 0) ? value : emit_.binary(Operator::Add, typed(counting_->start), value);
  }

  /// What a variable must be on entry if the body leaves it as `last`. Nothing if it cannot be carried.
  std::optional<Value> carriable(const Value& first, const Value& last) {
    if (identical(first, last)) return first;
    const auto* tensor = last.as<Tensor>();
    if (const auto* initial = first.as<Tensor>()) {
      if (!tensor) return last.isNumber() && fits(last, initial->dtype()) ? std::optional(first) : std::nullopt;
      if (tensor->type == initial->type || in_.adopts(*tensor, initial->type)) return first;
      if (in_.adopts(*initial, tensor->type)) return emit_.convert(first, tensor->type);
      return std::nullopt;
    }
    if (first.isNumber() && last.isNumberOrTensor()) {
      return tensor && fits(first, tensor->dtype()) ? emit_.constant(first, tensor->type) : emit_.tensor(first);
    }
    const auto* before = first.as<Composite>();
    const auto* after = last.as<Composite>();
    if (!before || !after || !before->hasFormOf(*after)) return std::nullopt;
    Values items;
    for (size_t i = 0; i < before->items.size(); ++i) {
      std::optional<Value> item = carriable(before->items[i], after->items[i]);
      if (!item) return std::nullopt;
      items.push_back(std::move(*item));
    }
    return before->with(std::move(items));
  }

  Value changedType(std::string_view name, const Value& first, const Value& last) const {
    if (last.as<Poison>()) return last;
    return Poison{
        "loop-type-change",
        format("`{}` is {} before the loop, but the loop makes it {}", name, describe(first), describe(last)),
        "a variable keeps its type and shape through this loop: start it from `tl.zeros`, or convert it with `.to()`",
        emit_.builder.location};
  }

  /// Changes a variable on entry to suit a body that leaves it as `last`. False if it suits already.
  bool adjust(std::string_view name, Value& value, const Value& last) {
    constexpr int kMostChanges = 4;  // a body may give a variable a new type whichever it starts with
    std::optional<Value> initial = carriable(value, last);
    if (initial && identical(*initial, value)) return false;
    if (!initial) initial = carriable(*findVariable(original_, name), last);
    const bool changesType = initial && !haveSameTypes(*initial, value) && ++changes_[name] <= kMostChanges;
    memory_->lessons.push_back({name, value, last});
    value = changesType ? std::move(*initial) : changedType(name, value, last);
    return true;
  }

  void recall() {
    for (const auto& [name, first, last] : std::exchange(memory_->lessons, {})) {
      if (Value* value = entry_.find(name); value && haveSameTypes(*value, first)) adjust(name, *value, last);
    }
  }

  /// True if the body as built agrees with the variables on entry. Otherwise it adjusts them for another try.
  bool settle() {
    bool settled = true;
    for (auto& [name, value] : entry_.variables) {
      if (isAssigned(name) && !value.as<Poison>() && adjust(name, value, *in_.state().find(name))) settled = false;
    }
    if (!settled) return false;
    for (const auto& [name, argument] : provisional_) {
      if (!in_.provisional_.at(argument).isConverted) continue;
      memory_->firm.push_back(name);
      settled = false;
    }
    return settled;
  }

  void pairTensors(const Value& first, const Value& last, ir::Values& nexts) {
    if (const auto* tensor = first.as<Tensor>()) return nexts.push_back(emit_.convert(last, tensor->type).id);
    const auto* whole = first.as<Composite>();
    for (size_t i = 0; whole && i < whole->items.size(); ++i) {
      pairTensors(whole->items[i], last.as<Composite>()->items[i], nexts);
    }
  }

  void collectCarried(State& end) {
    emit_.builder.block = body_;
    ir::Values initials;
    ir::Values nexts;
    for (const auto& [name, value] : entry_.variables) {
      if (!isAssigned(name)) continue;
      for (const Tensor& tensor : tensorsIn(value)) initials.push_back(tensor.id);
      pairTensors(value, *end.find(name), nexts);
    }
    emit_.builder.block = outer_;

    std::unordered_map<ir::ValueId, ir::ValueId> invariant;
    const size_t skipped = counting_ ? 1 : 0;
    for (size_t i = 0; i < initials.size(); ++i) {
      const ir::ValueId argument = fn_.block(body_).arguments[skipped + i];
      varies_.push_back(nexts[i] != argument);
      if (varies_.back()) {
        carried_.push_back({initials[i], argument, nexts[i]});
        continue;
      }
      invariant[argument] = initials[i];
      if (!counting_) invariant[fn_.block(test_).arguments[i]] = initials[i];
    }
    if (!invariant.empty()) substitute(invariant, end);
  }

  void substitute(const std::unordered_map<ir::ValueId, ir::ValueId>& invariant, State& end) {
    const auto replaced = [&](ir::ValueId id) { return invariant.contains(id) ? invariant.at(id) : id; };
    for (const ir::BlockId block : counting_ ? std::vector{body_} : std::vector{body_, test_}) {
      std::erase_if(fn_.block(block).arguments, [&](ir::ValueId id) { return invariant.contains(id); });
      fn_.walk(block, [&](ir::OpId id) {
        for (ir::ValueId& operand : fn_.op(id).operands) operand = replaced(operand);
      });
    }
    for (Carried& carried : carried_) carried.next = replaced(carried.next);
    goesOn_ = replaced(goesOn_);
    if (!end.result) return;
    end.result =
        mapTensors(*end.result, [&](const Tensor& tensor) { return Tensor{replaced(tensor.id), tensor.type}; });
  }

  ir::Values column(ir::ValueId Carried::* part) const {
    ir::Values ids;
    for (const Carried& carried : carried_) ids.push_back(carried.*part);
    return ids;
  }

  ir::OpId createFor() {
    emit_.builder.at(body_).yield(column(&Carried::next));
    ir::Values operands = column(&Carried::initial);
    const std::vector<ir::Type> types = emit_.builder.typesOf(operands);
    operands.insert(operands.begin(), counting_->count.id);
    return emit_.builder.create(OpKind::For, std::move(operands), types, {.stages = counting_->stages}, {body_});
  }

  /// Also carries the counter of a `range`, first, and the result and the exit code of a loop that is left early, last.
  ir::OpId createWhile(const State& end) {
    ir::Builder body = emit_.builder.at(body_);
    if (counting_) {
      const ir::ValueId counter = fn_.block(body_).arguments.front();
      const ir::ValueId next = body.binary(OpKind::Add, counter, body.integer(fn_.type(counter), 1));
      carried_.insert(carried_.begin(), {emit_.zero(counting_->count.type).id, counter, next});
      test_ = fn_.addBlock();
      for (const Carried& carried : carried_) fn_.addArgument(test_, fn_.type(carried.argument));
      goesOn_ = emit_.builder.at(test_).binary(OpKind::Lt, fn_.block(test_).arguments.front(), counting_->count.id);
    }
    if (!end.must(Exit::None)) carryExit(end);
    emit_.builder.at(test_).yield({goesOn_});
    body.yield(column(&Carried::next));
    const ir::Values operands = column(&Carried::initial);
    return emit_.builder.create(OpKind::While, operands, emit_.builder.typesOf(operands), {}, {test_, body_});
  }

  void carryExit(const State& end) {
    std::vector<Tensor> extras = tensorsIn(end.result.value_or(Value()));
    emit_.builder.block = body_;
    extras.push_back(emit_.tensor(end.exitCode()));
    emit_.builder.block = outer_;
    for (const Tensor& extra : extras) {
      carried_.push_back({emit_.zero(extra.type).id, fn_.addArgument(body_, lower(extra.type)), extra.id});
      fn_.addArgument(test_, lower(extra.type));
    }
    // The condition may have effects, so it must not be evaluated again once the loop has been left.
    const std::vector<ir::BlockId> sides = {fn_.addBlock(), fn_.addBlock()};
    fn_.block(sides[0]).ops = std::exchange(fn_.block(test_).ops, {});
    emit_.builder.at(sides[0]).yield({goesOn_});
    emit_.builder.at(sides[1]).yield({emit_.builder.at(sides[1]).boolean(false)});
    ir::Builder test = emit_.builder.at(test_);
    const ir::ValueId code = fn_.block(test_).arguments.back();
    const ir::ValueId running = test.binary(OpKind::Eq, code, test.integer(fn_.type(code), 0));
    goesOn_ = fn_.op(test.create(OpKind::If, {running}, {ir::Type{DType::I1}}, {}, sides)).result();
  }

  void continueAfter(const State& end, const ir::Values& results) {
    State& after = in_.state() = entry_;
    auto result = results.begin() + (counting_ && !end.must(Exit::None) ? 1 : 0);
    auto varies = varies_.begin();
    for (auto& [name, value] : after.variables) {
      if (!isAssigned(name)) continue;
      value =
          mapTensors(value, [&](const Tensor& tensor) { return *varies++ ? Tensor{*result++, tensor.type} : tensor; });
    }
    for (const auto& [name, value] : std::span(end.variables).subspan(entry_.variables.size())) {
      after.set(name,
                Poison{"undefined-name", format("`{}` is not defined here: it is only assigned inside a loop", name),
                       "this loop may run no times, so give it a value first", emit_.builder.location});
    }
    if (!end.may(Exit::Return)) return;
    after.result =
        mapTensors(end.result.value_or(Value()), [&](const Tensor& tensor) { return Tensor{*result++, tensor.type}; });
    after.code = Tensor{results.back(), scalarType(DType::I32)};
    after.exits = end.exits | State::bit(Exit::None);
    in_.resume(Exit::Break);
  }

  Interpreter& in_;
  Emitter& emit_;
  ir::Function& fn_;
  const Stmt& stmt_;
  std::optional<Counting> counting_;  ///< nothing for a `while`
  ir::BlockId outer_;
  Names assigned_;
  Variables original_;
  State entry_;
  LoopMemory* memory_ = nullptr;
  std::map<std::string_view, int> changes_;
  std::vector<std::pair<std::string_view, ir::ValueId>> provisional_;

  ir::BlockId test_{};
  ir::BlockId body_{};
  ir::ValueId goesOn_ = ir::kNoValue;
  std::vector<Carried> carried_;
  std::vector<bool> varies_;  ///< for each tensor that might have been carried
};

void Interpreter::loopStatement(const Stmt& stmt) {
  if (!stmt.orElse.empty()) unsupported("the `else` of a loop");
  const bool isFor = stmt.kind == StmtKind::For;
  const Value iterable = isFor ? evaluate(*stmt.items[1]) : Value();
  const Composite* range = composite(iterable, Composite::Kind::Range);
  ++frame_->loopDepth;
  if (isFor && (!range || emit.elementwise || (frame_->isStatic && !range->holdsTensor))) {
    unroll(stmt, itemsOf(iterable));
  } else if (isFor || !frame_->isStatic || !unrollWhile(stmt)) {
    emit.requireWholeTiles("`while`");
    const std::optional<Counting> counting = range ? std::optional(countIterations(emit, *range)) : std::nullopt;
    if (counting) declareLoopVariable(*stmt.items[0], range->items[0], counting->dtype);
    Loop(*this, stmt, counting).build();
  }
  --frame_->loopDepth;
}

/// A loop's variable keeps its last value afterwards. If anything may read that, it is carried like any other.
void Interpreter::declareLoopVariable(const Expr& target, const Value& start, DType dtype) {
  const Function& function = frame_->function;
  if (target.kind != ExprKind::Name || function.entry || state().find(target.text)) return;
  auto [found, isNew] = readOutsideLoops_.try_emplace(function.definition);
  if (isNew) found->second = namesReadOutsideTheirLoops(*function.definition);
  if (isAmong(found->second, target.text)) state().set(target.text, emit.cast(start, dtype));
}

bool Interpreter::unrollWhile(const Stmt& stmt) {
  while (state().must(Exit::None)) {
    const Value test = condition(evaluate(*stmt.items[0]));
    if (test.as<Tensor>()) return false;
    if (!isTrue(test)) return true;
    run(stmt.body);
    resume(Exit::Continue);
  }
  if (state().may(Exit::None)) unsupported("in a plain function of constants, leaving a `while` at run time");
  resume(Exit::Break);
  return true;
}

void Interpreter::unroll(const Stmt& stmt, const Values& items) {
  const size_t outliving = std::exchange(frame_->outliving, SIZE_MAX);
  for (auto item = items.begin(); item != items.end() && state().may(Exit::None); ++item) {
    const auto iterate = [&] {
      assign(*stmt.items[0], *item);
      run(stmt.body);
      resume(Exit::Continue);
    };
    state().must(Exit::None) ? iterate() : unlessLeft(iterate);
  }
  frame_->outliving = outliving;
  resume(Exit::Break);
}

}  // namespace despina::frontend
