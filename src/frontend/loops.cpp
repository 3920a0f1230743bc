#include <algorithm>
#include <map>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"

namespace despina::frontend {
namespace {

using ir::OpKind;
using syntax::ExprKind;
using syntax::StmtKind;

/// Whether two values differ at most in which tensors they hold.
bool haveSameTypes(const Value& left, const Value& right) {
  const auto anonymous = [](const Tensor& tensor) { return Tensor{.type = tensor.type}; };
  return identical(mapTensors(left, anonymous), mapTensors(right, anonymous));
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
  /// `iterate` emits the body, after a `for` has assigned its variable. `test` emits the condition of a `while`.
  Loop(Interpreter& interpreter, const Stmt& stmt, std::optional<Counting> counting, Names assigned,
       std::function<Value()> test, std::function<void()> iterate)
      : in_(interpreter),
        emit_(interpreter.emit),
        fn_(emit_.fn()),
        stmt_(stmt),
        counting_(std::move(counting)),
        outer_(emit_.builder.block),
        assigned_(std::move(assigned)),
        emitTest_(std::move(test)),
        emitBody_(std::move(iterate)),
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
      goesOn_ = emit_.tensor(emitTest_()).id;
    }
    body_ = enterBlock();
    if (counting_)
      in_.assign(*stmt_.items[0],
                 counting_->variable(emit_, {fn_.block(body_).arguments.front(), counting_->count.type}));
    emitBody_();
    in_.resume(Exit::Continue);
    emit_.builder.block = outer_;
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

  void checkTypesForTriton() const {
    Variables before = entry_.variables;
    if (counting_) std::erase_if(before, [&](const auto& pair) { return pair.first == stmt_.items[0]->text; });
    portability::checkSameTypes(before, in_.variables(), "a loop");
  }

  /// True if the body as built agrees with the variables on entry. Otherwise it adjusts them for another try.
  bool settle() {
    if (in_.isStrict()) checkTypesForTriton();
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
    return emit_.builder.create(OpKind::For, std::move(operands), types,
                                ir::LoopAttributes{.stages = counting_->stages}, {body_});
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
  std::function<Value()> emitTest_;
  std::function<void()> emitBody_;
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
  const auto isKnown = [&](const Value& bound) { return !emit.known(bound).as<Tensor>(); };
  const bool unrollsOnElements =
      range && emit.elementwise && std::all_of(range->items.begin(), range->items.end(), isKnown);
  if (isFor && (!range || unrollsOnElements || (frame_->isStatic && !range->holdsTensor))) {
    unroll(stmt, itemsOf(iterable));
  } else if (isFor || !frame_->isStatic || !unrollWhile(stmt)) {
    const std::optional<Counting> counting = range ? std::optional(countIterations(emit, *range)) : std::nullopt;
    if (counting) declareLoopVariable(*stmt.items[0], range->items[0], counting->dtype);
    ++frame_->runTimeLoops;
    emit.elementwise ? loopOverLanes(stmt, counting) : buildLoop(stmt, counting);
    --frame_->runTimeLoops;
    if (counting && isStrict()) noteLastValue(*stmt.items[0]);
  }
  --frame_->loopDepth;
}

void Interpreter::buildLoop(const Stmt& stmt, const std::optional<Counting>& counting) {
  const auto test = [&] {
    const Value goesOn = evaluate(*stmt.items[0]);
    if (isStrict()) portability::checkLoopCondition(goesOn);
    return condition(goesOn);
  };
  const auto iterate = [&] { run(stmt.body, Exit::Continue); };
  if (counting || namesAssignedIn(*stmt.items[0]).empty()) {
    return Loop(*this, stmt, counting, assignedNames(stmt), test, iterate).build();
  }
  // Only a body hands values on, so a condition with `:=` moves into it.
  buildWhile(
      stmt, assignedNames(stmt), [] { return true; }, [&] { branch(test(), iterate, [&] { leave(Exit::Break); }); });
}

void Interpreter::buildWhile(const Stmt& stmt, Names assigned, std::function<Value()> test,
                             std::function<void()> iterate) {
  Loop(*this, stmt, std::nullopt, std::move(assigned), std::move(test), std::move(iterate)).build();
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
    if (test.as<Tensor>() && !namesAssignedIn(*stmt.items[0]).empty())
      unsupported("in a plain function of constants, `:=` in a run-time `while`");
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
