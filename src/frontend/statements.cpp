#include <algorithm>
#include <bit>

#include "frontend/interpreter.h"
#include "frontend/limits.h"

namespace despina::frontend {

using syntax::ExprKind;
using syntax::StmtKind;

Value State::exitCode() const { return std::has_single_bit(exits) ? Value(std::countr_zero(exits)) : code; }

Value* State::find(std::string_view name) { return const_cast<Value*>(findVariable(variables, name)); }

void State::set(std::string_view name, Value value) {
  if (Value* existing = find(name)) {
    *existing = std::move(value);
  } else if (variables.size() == kMaxVariables) {
    fail("length-limit", format("a function has at most {} variables", kMaxVariables));
  } else {
    variables.emplace_back(name, std::move(value));
  }
}

void Interpreter::run(Rest rest) {
  while (state().may(Exit::None)) {
    while (!rest.suites.empty() && rest.suites.back().empty()) rest.suites.pop_back();
    if (rest.suites.empty()) break;
    const Stmt& stmt = *rest.suites.back().front();
    const Visit visit(*this, stmt.range);
    if (!state().must(Exit::None)) return unlessLeft([&] { run(std::move(rest)); });
    rest.suites.back() = rest.suites.back().subspan(1);
    execute(stmt, rest);
  }
  if (rest.atEnd != Exit::None && state().must(Exit::None)) leave(rest.atEnd);
}

void Interpreter::leave(Exit exit, std::optional<Value> result) {
  if (exit != Exit::Return && frame_->loopDepth == 0) unsupported("outside a loop, `break` and `continue`");
  state().exits = State::bit(exit);
  state().result = std::move(result);
}

void Interpreter::execute(const Stmt& stmt, Rest& rest) {
  if (isStrict()) portability::checkSyntax(stmt);
  switch (stmt.kind) {
    case StmtKind::Expression: return expressionStatement(*stmt.items[0]);
    case StmtKind::Assign:
    case StmtKind::Augmented:
    case StmtKind::Annotated: return assignment(stmt);
    case StmtKind::Return: {
      Value result = evaluateOrNone(stmt.items[0]);
      if (!emit.options.returnsConstants) result = asVariable(result);
      if (isStrict()) returnStrictly(asVariable(result), rest);
      return leave(Exit::Return, std::move(result));
    }
    case StmtKind::Break: return leave(Exit::Break);
    case StmtKind::Continue: return leave(Exit::Continue);
    case StmtKind::Pass: return;
    case StmtKind::Assert: return assertStatement(stmt);
    case StmtKind::Raise: raiseStatement(stmt);
    case StmtKind::Delete: return deleteStatement(*stmt.items[0]);
    case StmtKind::If: return ifStatement(stmt, rest);
    case StmtKind::For:
    case StmtKind::While: return loopStatement(stmt);
    case StmtKind::Function: return functionDefinition(stmt);
    case StmtKind::Global: unsupported("`global` and `nonlocal`");
    case StmtKind::Import:
    case StmtKind::ImportFrom: unsupported("`import`");
    case StmtKind::With: unsupported("`with`");
    case StmtKind::Try: unsupported("`try`");
    case StmtKind::Match:
    case StmtKind::Clause: unsupported("`match`");
    case StmtKind::TypeAlias:
    case StmtKind::Class: unsupported("defining a type");
  }
}

Variables Interpreter::executeIn(const Function& scope, const Stmt& stmt) {
  Frame frame{.function = scope, .isStatic = true};
  Variables assigned;
  inFrame(frame, [&] {
    run(syntax::Suite{&stmt});
    assigned = variables();
    return Value();
  });
  return assigned;
}

void Interpreter::functionDefinition(const Stmt& stmt) {
  Values decorators;
  for (const Expr* decorator : stmt.decorators) {
    if (lastWordOf(*decorator) != "jit") decorators.push_back(evaluate(*decorator));
  }
  Value function = closure(&stmt, nullptr);
  for (auto decorator = decorators.rbegin(); decorator != decorators.rend(); ++decorator) {
    function = call(*decorator, {{function}});
  }
  state().set(stmt.name, std::move(function));
}

void Interpreter::assignment(const Stmt& stmt) {
  const std::vector<const Expr*>& items = stmt.items;
  if (!items[0]) return;
  if (stmt.kind == StmtKind::Augmented) {
    const Value current = evaluate(*items[1]);
    if (items[1]->kind == ExprKind::Name && frame_->outer && !state().find(items[1]->text)) {
      unsupported("assigning to a variable of an enclosing function");
    }
    trackLists(stmt, current);
    return assign(*items[1], asVariable(binary(stmt.op, current, evaluate(*items[0]))));
  }
  // A generator computes its items when they are asked for, from the variables as they then are, and only once.
  if (items[0]->kind == ExprKind::Comprehension && items[0]->text == "(" && items[1]->kind == ExprKind::Name) {
    unsupported("a generator that is kept in a variable");
  }
  const Value value = evaluate(*items[0]);
  trackLists(stmt, value);
  if (isStrict()) portability::checkAssignment(stmt, value, variables());
  if (stmt.kind == StmtKind::Annotated) {
    return assign(*items[1], saysConstexpr(items[2]) ? asConstexpr(value) : asVariable(value));
  }
  for (const Expr* target : std::span(items).subspan(1)) assign(*target, asVariable(value));
}

/// In plain Python `+=` changes a list in place. Making a new one is the same only while nothing else refers to it.
void Interpreter::trackLists(const Stmt& stmt, const Value& value) {
  if (!isInPlainPython()) return;
  const bool isList = value.items() && value.as<Composite>()->isList;
  const Expr& source = *stmt.items[0];
  const std::string_view name = stmt.items[1]->text;
  std::vector<std::string_view>& own = frame_->ownLists;
  if (stmt.kind == StmtKind::Augmented) {
    if (isList && std::find(own.begin(), own.end(), name) == own.end()) unsupported("changing a shared list in place");
    return;
  }
  std::erase(own, name);
  std::erase(own, source.text);
  const bool isNew =
      source.kind == ExprKind::List || source.kind == ExprKind::Comprehension || source.kind == ExprKind::Binary;
  if (isList && isNew && (stmt.kind == StmtKind::Annotated || stmt.items.size() == 2)) own.push_back(name);
}

Value Interpreter::asConstexpr(const Value& value) {
  if (!frame_->function.isJit) return emit.known(value);
  return mapTensors(value, [&](Tensor tensor) {
    tensor.isConstexpr = !emit.known(tensor).as<Tensor>();
    return tensor;
  });
}

/// In Triton `x = 0.5` and `return 0.5` make a float32 scalar, which unlike the literal widens a float16 tile that it
/// meets.
Value Interpreter::asVariable(const Value& value) {
  if (!frame_->function.isJit) return value;
  if (value.isNumber()) {
    const bool representable = value.as<double>() || fits(value, DType::I64) || fits(value, DType::U64);
    Value scalar = representable ? emit.tensor(value) : value;
    scalar.origin = value.origin;
    return scalar;
  }
  if (const auto* tensor = value.as<Tensor>(); tensor && tensor->isConstexpr) return Tensor{tensor->id, tensor->type};
  const auto* whole = value.as<Composite>();
  if (!whole || !whole->isSequence()) return value;
  step(std::ssize(whole->items));
  Values items;
  for (const Value& item : whole->items) items.push_back(asVariable(item));
  return whole->with(std::move(items));
}

void Interpreter::assign(const Expr& target, const Value& value) {
  if (target.kind == ExprKind::Name) return state().set(target.text, value);
  if (target.kind == ExprKind::Attribute) return assignField(target, value);
  if (target.kind != ExprKind::Tuple && target.kind != ExprKind::List) return assignElements(target, value);
  const Values items = itemsOf(value);
  const auto isStarred = [](const Expr* part) { return part->kind == ExprKind::Starred; };
  const int64_t stars = std::count_if(target.items.begin(), target.items.end(), isStarred);
  const int64_t spare = std::ssize(items) - (std::ssize(target.items) - stars);
  if (stars > 1 || spare < 0 || (stars == 0 && spare > 0)) {
    fail("wrong-count", format("{} values cannot be unpacked into {} names", items.size(), target.items.size()));
  }
  auto next = items.begin();
  for (const Expr* part : target.items) {
    if (isStarred(part)) {
      assign((*part)[0], tuple(Values(next, next + spare), isInPlainPython()));
      next += spare;
    } else {
      assign(*part, *next++);
    }
  }
}

/// Records are values, so only their `__init__`, whose `self` becomes the result, can give a field a new one.
void Interpreter::assignField(const Expr& target, const Value& value) {
  const Value object = evaluate(target[0]);
  const Composite* record = composite(object, Composite::Kind::Record);
  if (!record || frame_->function.name() != "__init__") {
    fail("immutable", "an attribute can be assigned only in the `__init__` of an aggregate");
  }
  const auto field = std::find(record->fields.begin(), record->fields.end(), target.text);
  if (field == record->fields.end()) {
    fail("unknown-attribute", format("{} has no field `{}`", describe(record->type), target.text));
  }
  Values items = record->items;
  items[field - record->fields.begin()] = value;
  assign(target[0], record->with(std::move(items)));
}

/// Tiles are values, so this gives the variable a new one. Python would change it for its other names too, and so there
/// must be none.
void Interpreter::assignElements(const Expr& target, const Value& value) {
  const bool isOfVariable = target.kind == ExprKind::Subscript && target[0].kind == ExprKind::Name;
  const Value whole = isOfVariable ? evaluate(target[0]) : Value();
  if (!whole.as<Tensor>() || whole.as<Tensor>()->rank() == 0) {
    fail("immutable", "only a tile in a variable can be assigned to in part",
         "for a tuple, make a new one; memory is written with `tl.store`");
  }
  const std::string& name = target[0].text;
  if (!frame_->function.definition || !state().find(name) || mayHaveAlias(*frame_->function.definition, target[0])) {
    fail("immutable", format("`{}` cannot be assigned to in part, since its tile may have another name too", name),
         "assign to a variable of this function that has a copy of its own, as from `y = x.to(x.dtype)`");
  }
  state().set(name, replaceInTile(emit, *whole.as<Tensor>(), emit.known(evaluate(target[1])), value));
}

/// Triton's hints mark their operand itself, so `tl.multiple_of(x, 16)` on a line of its own must change `x`.
void Interpreter::expressionStatement(const Expr& expr) {
  if (expr.kind == ExprKind::String) return;
  const Value value = evaluate(expr);
  const auto* hinted = value.as<Tensor>();
  if (!hinted) return;
  // One hint may wrap another.
  const Expr* operand = &expr;
  ir::ValueId plain = hinted->id;
  while (operand->kind == ExprKind::Call && operand->items.size() >= 2) {
    const ir::Op* hint = emit.fn().definer(plain, ir::OpKind::Hint);
    if (!hint) return;
    plain = hint->operands[0];
    operand = &(*operand)[1];
  }
  Value* variable = operand->kind == ExprKind::Name ? state().find(operand->text) : nullptr;
  if (variable && identical(*variable, Tensor{plain, hinted->type})) *variable = value;
}

void Interpreter::assertStatement(const Stmt& stmt) {
  Value holds = evaluate(*stmt.items[0]);
  const std::string written(frame_->function.module->text(stmt.items[0]->range));
  if (!holds.as<Tensor>()) holds = truth(holds);
  if (frame_->isStatic && identical(holds, false)) fail("raised", format("the assertion `{}` fails", written));
  callBuiltin("device_assert", {holds, stmt.items[1] ? evaluate(*stmt.items[1]) : Value(written)});
}

void Interpreter::deleteStatement(const Expr& target) {
  if (target.kind == ExprKind::Name) {
    return state().set(target.text,
                       Poison{"undefined-name", format("`{}` is not defined: it was deleted", target.text)});
  }
  if (target.kind != ExprKind::Tuple) unsupported("`del` of anything but a variable");
  for (const Expr* part : target.items) deleteStatement(*part);
}

void Interpreter::raiseStatement(const Stmt& stmt) {
  const Expr* exception = stmt.items[0];
  const bool isCall = exception && exception->kind == ExprKind::Call;
  const std::string message = isCall ? join(evaluateAll(std::span(exception->items).subspan(1)), ", ", show) : "";
  if (frame_->function.entry) fail("invalid-argument", message);
  const std::string type = exception ? (isCall ? (*exception)[0] : *exception).text : "an exception";
  fail("raised", format("the kernel raises {}{}{}", type, message.empty() ? "" : ": ", message),
       "`raise` stops the compiler whenever it is reached; to check at run time, use `tl.device_assert`");
}

}  // namespace despina::frontend
