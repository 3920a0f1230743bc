#include <algorithm>
#include <cstdlib>
#include <exception>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"
#include "frontend/limits.h"

namespace despina::frontend {

using syntax::ExprKind;
using syntax::Operator;
using Kind = Composite::Kind;

namespace {

constexpr int64_t kComparisonsInAStep = 64;

bool isNumberOrConstexpr(const Value& value) {
  return value.isNumber() || (value.as<Tensor>() && value.as<Tensor>()->isConstexpr);
}

}  // namespace

Interpreter::Visit::Visit(Interpreter& interpreter, SourceRange range)
    : interpreter_(interpreter), outer_(interpreter.emit.builder.location) {
  interpreter.step();
  if (interpreter.depth_ >= kMaxDepth) {
    fail("depth-limit", format("calls, blocks and expressions nest deeper than the limit of {}", kMaxDepth),
         "calls are inlined, so a recursion must end at compile time");
  }
  ++interpreter.depth_;
  // The prelude leaves the place at the author's call, which is the line that the author can change.
  const Frame& frame = *interpreter.frame_;
  if (frame.function.entry) return;
  interpreter.emit.builder.location =
      interpreter.emit.fn().addLocation({frame.function.module->source, range, frame.caller});
}

Interpreter::Visit::~Visit() {
  ir::LocationId& location = interpreter_.emit.builder.location;
  if (interpreter_.failedAt_ == ir::kNowhere && std::uncaught_exceptions() > 0) interpreter_.failedAt_ = location;
  location = outer_;
  --interpreter_.depth_;
}

void Interpreter::step(int64_t cost) {
  stepsLeft -= cost;
  if (stepsLeft >= 0 && emit.fn().valueCount() <= kMaxValues) return;
  fail("length-limit",
       format("the kernel is past the limit of {} operations, or of {} steps to compile", kMaxValues, kMaxSteps),
       "`tl.static_range` and calls are unrolled; `range` is not");
}

void Interpreter::locatingErrors(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    const Diagnostic& found = error.diagnostic();
    if (found.where.line != 0 || failedAt_ == ir::kNowhere) throw;
    Diagnostic placed = emit.fn().diagnose(failedAt_, found.name, found.message);
    constexpr int64_t kCallsShown = 4;  // at each end of a long chain
    if (std::ssize(placed.notes) > 2 * kCallsShown) {
      placed.notes.erase(placed.notes.begin() + kCallsShown, placed.notes.end() - kCallsShown);
    }
    placed.notes.insert(placed.notes.begin(), found.notes.begin(), found.notes.end());
    throw Error(std::move(placed));
  }
}

void Interpreter::raise(const Poison& poison) const {
  Diagnostic diagnostic{.name = poison.name, .message = poison.message};
  if (!poison.hint.empty()) diagnostic.notes.push_back({poison.hint, emit.fn().diagnose(poison.cause, "", "").where});
  throw Error(std::move(diagnostic));
}

void Interpreter::unsupported(std::string_view what) {
  fail("unsupported", format("{} cannot be used in a kernel", what));
}

Value Interpreter::inFrame(Frame& frame, const std::function<Value()>& work) {
  Frame* outer = std::exchange(frame_, &frame);
  Value value = work();
  frame_ = outer;
  if (!frame.enclosure) return value;
  frame.enclosure->live = nullptr;
  frame.enclosure->left = std::move(frame.state.variables);
  if (!frame.returnsInBranch) return value;
  for (auto& [name, left] : frame.enclosure->left) {
    left =
        Poison{"branch-mismatch", format("`{}` belongs to a function that returned under a run-time condition", name)};
  }
  return value;
}

Value Interpreter::evaluateIn(const Function& scope, const Expr& expr) {
  Frame frame{scope, emit.builder.location, scope.enclosure};
  return inFrame(frame, [&] { return evaluate(expr); });
}

bool Interpreter::truthIn(const Function& scope, const Expr& expr) {
  Frame frame{scope};
  return isTrue(inFrame(frame, [&] { return truth(evaluate(expr)); }));
}

Value Interpreter::evaluate(const Expr& expr) {
  const Visit visit(*this, expr.range);
  if (!isStrict()) return evaluateByKind(expr);
  portability::checkSyntax(expr);
  Value value = evaluateByKind(expr);
  portability::checkResult(value);
  if (expr.kind == ExprKind::Name) warnOfLastValue(expr.text, value);
  return value;
}

Value Interpreter::evaluateByKind(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Name: return lookUp(expr.text);
    case ExprKind::Integer: return Integer::parse(expr.text).value_or(0);
    case ExprKind::Float: return std::strtod(expr.text.c_str(), nullptr);
    case ExprKind::String: return expr.text;
    case ExprKind::True: return true;
    case ExprKind::False: return false;
    case ExprKind::None: return {};
    case ExprKind::Ellipsis: return lookUp("Ellipsis");
    case ExprKind::FString:
    case ExprKind::Field: return formatted(expr);
    case ExprKind::Tuple:
    case ExprKind::List:
    case ExprKind::Set:
    case ExprKind::Pair:
    case ExprKind::Dict: return collection(expr, evaluateAll(expr.items));
    case ExprKind::Attribute: {
      const Value object = evaluate(expr[0]);
      Value found = attribute(object, expr.text);
      if (isStrict()) portability::checkAttribute(emit, expr, object, found);
      return found;
    }
    case ExprKind::Subscript: return subscript(expr);
    case ExprKind::Slice: return Composite{Kind::Slice, evaluateAll(expr.items)};
    case ExprKind::Call: return callExpression(expr);
    case ExprKind::Unary:
    case ExprKind::Binary: return operation(expr);
    case ExprKind::Compare: return comparison(expr, 1, evaluate(expr[0]));
    case ExprKind::Conditional: return conditional(expr);
    case ExprKind::Lambda: return closure(nullptr, &expr);
    case ExprKind::Comprehension: return comprehension(expr);
    case ExprKind::Imaginary: unsupported("a complex number");
    case ExprKind::Bytes: unsupported("a bytes literal");
    case ExprKind::Walrus: return namedExpression(expr);
    case ExprKind::Await: unsupported("`await`");
    case ExprKind::Yield: unsupported("`yield`");
    default: unsupported("unpacking in this place");
  }
}

Values Interpreter::evaluateAll(std::span<const Expr* const> exprs) {
  Values values;
  values.reserve(exprs.size());
  for (const Expr* expr : exprs) {
    if (expr && expr->kind == ExprKind::Starred) {
      for (Value& item : itemsOf(evaluate((*expr)[0]))) values.push_back(std::move(item));
    } else {
      values.push_back(evaluateOrNone(expr));
    }
  }
  return values;
}

Value Interpreter::operation(const Expr& expr) {
  const Value left = evaluate(expr[0]);
  if (expr.kind == ExprKind::Unary) {
    if (isStrict()) portability::checkUnary(expr.op, left);
    if (!isNumberOrConstexpr(left) && left.as<Tensor>()) return emit.unary(expr.op, *left.as<Tensor>());
    if (expr.op == Operator::Not) return !truth(left);
    if (std::optional<Value> own = applyToObjects(specialName(expr.op), {left})) return std::move(*own);
    return applyToConstant(expr.op, emit.known(left));
  }
  if (expr.op == Operator::And || expr.op == Operator::Or)
    return logical(expr.op, left, [&] { return evaluate(expr[1]); });
  const Value right = evaluate(expr[1]);
  noteMixedLogic(expr, left, right);
  return binary(expr.op, left, right);
}

Value Interpreter::binary(Operator op, const Value& left, const Value& right) {
  if (isStrict()) portability::checkBinary(op, left, right);
  const bool runsLater =
      left.isNumberOrTensor() && right.isNumberOrTensor() && !(isNumberOrConstexpr(left) && isNumberOrConstexpr(right));
  if (!runsLater || op >= Operator::Is) {
    for (const auto* whole : {left.as<Composite>(), right.as<Composite>()}) step(whole ? whole->weight : 0);
    if (std::optional<Value> own = binaryOnObjects(op, left, right)) return std::move(*own);
    // Joining and repeating must not change the items of a tuple; comparing needs their values.
    const bool keepsItems = op == Operator::Add || op == Operator::Multiply;
    const auto operand = [&](const Value& value) { return keepsItems && value.items() ? value : emit.known(value); };
    return applyToConstants(op, operand(left), operand(right));
  }
  if (op == Operator::Power) return callBuiltin("_power", {left, right});
  if (op == Operator::MatMul) return callBuiltin("dot", {left, right});
  return emit.binary(op, left, right);
}

/// Compile-time operands short-circuit as in Python. Tensors combine element by element, and are all evaluated.
Value Interpreter::logical(Operator op, const Value& left, const std::function<Value()>& right) {
  const auto decides = [&](const Value& value) { return truth(value) == (op == Operator::Or); };
  if (!left.as<Tensor>()) return decides(left) ? left : right();
  const Value second = evaluateEagerly(right);
  if (isStrict()) portability::checkBinary(op, left, second);
  if (!second.as<Tensor>()) return decides(second) ? second : left;
  const auto isBool = [](const Value& value) { return value.as<Tensor>()->dtype() == DType::I1; };
  const bool mixesPointers = left.as<Tensor>()->isPointer() != second.as<Tensor>()->isPointer();
  if ((isBool(left) && isBool(second)) || mixesPointers) return emit.binary(op, left, second);
  const Value test = emit.known(left);
  if (!test.as<Tensor>() && second.as<Tensor>()->rank() == 0) return decides(test) ? left : second;
  return op == Operator::Or ? emit.select(left, left, second) : emit.select(left, second, left);
}

Value Interpreter::comparison(const Expr& expr, size_t link, const Value& left) {
  const Visit visit(*this, expr.range);
  if (link == 1) warnOfMissingBrackets(expr[0], false);
  const Value right = evaluate(expr[link][0]);
  warnOfMissingBrackets(expr[link][0], link + 1 < expr.items.size());
  Value holds = binary(expr[link].op, left, right);
  if (link + 1 == expr.items.size()) return holds;
  return logical(Operator::And, holds, [&] { return comparison(expr, link + 1, right); });
}

/// What a display or a comprehension makes of its items, which for a dictionary are pairs.
Value Interpreter::collection(const Expr& expr, Values items) {
  const bool isComprehension = expr.kind == ExprKind::Comprehension;
  if (expr.kind == ExprKind::Dict || (isComprehension && expr[0].kind == ExprKind::Pair)) return dictionary(items);
  if (expr.kind != ExprKind::Set && !(isComprehension && expr.text == "{")) {
    return tuple(std::move(items), isInPlainPython() && (expr.kind == ExprKind::List || expr.text == "["));
  }
  Values members;
  for (const Value& item : items) {
    step(std::ssize(members) / kComparisonsInAStep);
    const Value member = emit.known(item);
    const auto isEqual = [&](const Value& other) { return areEqual(member, other); };
    if (std::none_of(members.begin(), members.end(), isEqual)) members.push_back(member);
  }
  return Composite{Kind::Set, std::move(members)};
}

Value Interpreter::dictionary(const Values& pairs) {
  Values items;
  for (const Value& pair : pairs) {
    step(std::ssize(items) / kComparisonsInAStep);
    const Value key = emit.known(pair.items()->front());
    size_t at = 0;
    while (at < items.size() && !areEqual(items[at], key)) at += 2;
    if (at == items.size()) items.insert(items.end(), {key, Value()});
    items[at + 1] = pair.items()->back();
  }
  return Composite{Kind::Dictionary, std::move(items)};
}

Value Interpreter::formatted(const Expr& expr) {
  if (expr.kind == ExprKind::FString) return join(evaluateAll(expr.items), "", show);
  Value value = evaluate(expr[0]);
  if (isStrict()) portability::checkFormatted(value);
  value = emit.known(value);
  if (!expr.text.empty()) {
    const bool quotes = expr.text != "s" && value.as<std::string>();
    value = applyToObjects(expr.text == "s" ? "str" : "repr", {value})
                .value_or(quotes ? format("'{}'", show(value)) : show(value));
  }
  const std::string specification = expr.items[1] ? show(evaluate(expr[1])) : "";
  if (std::optional<Value> own = applyToObjects("format", {value, specification})) return std::move(*own);
  return formatField(value, specification);
}

Value Interpreter::comprehension(const Expr& expr) {
  Frame frame{frame_->function, frame_->caller, enclosure()};
  frame.isComprehension = true;
  return inFrame(frame, [&] {
    Values results;
    comprehend(expr, 1, results);
    Value whole = collection(expr, std::move(results));
    return expr.text == "(" && isInPlainPython() ? iteratorOver(std::move(whole)) : whole;
  });
}

void Interpreter::comprehend(const Expr& expr, size_t clause, Values& results) {
  const Visit visit(*this, expr.range);
  if (clause == expr.items.size()) return results.push_back(evaluate(expr[0]));
  const Expr& loop = expr[clause];
  const Value iterable = evaluate(loop[1]);
  if (isStrict()) portability::checkComprehension(emit, loop, iterable);
  for (const Value& item : itemsOf(iterable)) {
    assign(loop[0], item);
    bool kept = true;
    for (size_t i = 2; kept && i < loop.items.size(); ++i) {
      const Value test = condition(evaluate(loop[i]));
      if (test.as<Tensor>()) fail("not-constant", "the condition of a comprehension must be known at compile time");
      kept = isTrue(test);
    }
    if (kept) comprehend(expr, clause + 1, results);
  }
}

const Enclosure* Interpreter::enclosure() {
  if (!frame_->enclosure) frame_->enclosure = &enclosures_.emplace_back(Enclosure{&state().variables, frame_->outer});
  return frame_->enclosure;
}

Value Interpreter::closure(const Stmt* definition, const Expr* lambda) {
  const Function& outer = frame_->function;
  Function function{outer.module, definition, lambda, outer.host, outer.entry, enclosure(), {}, outer.isJit};
  for (const Expr* parameter : function.parameters()) {
    if (parameter->items[1]) function.defaults.emplace_back(parameter->text, evaluate((*parameter)[1]));
  }
  return function;
}

Value Interpreter::namedExpression(const Expr& expr) {
  if (!frame_->function.definition || frame_->isComprehension)
    unsupported("outside the statements of a function, `:=`");
  ++frame_->namedExpressions;
  Value value = asVariable(evaluate(expr[1]));
  std::erase(frame_->ownLists, expr[0].text);
  std::erase(frame_->ownLists, expr[1].text);
  assign(expr[0], value);
  return value;
}

Value Interpreter::evaluateEagerly(const std::function<Value()>& operand) {
  const int before = frame_->namedExpressions;
  Value value = operand();
  if (frame_->namedExpressions != before) unsupported("in an operand that a run-time value may skip, `:=`");
  return value;
}

Value Interpreter::subscript(const Expr& expr) {
  const Value object = evaluate(expr[0]);
  const Value index = evaluate(expr[1]);
  if (isStrict()) portability::checkIndex(object, index);
  if (object.isNumberOrTensor()) return indexTile(emit, emit.tensor(object), emit.known(index));
  if (!composite(object, Kind::Tuple)) {
    if (std::optional<Value> own = applyToObjects("getitem", {object, index})) return std::move(*own);
  }
  return subscriptConstant(object, emit.known(index));
}

}  // namespace despina::frontend
