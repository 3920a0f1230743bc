// Operators and builtins on objects that define them for themselves: the host's objects, and records whose classes have
// special methods.

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/interpreter.h"

namespace despina::frontend {
namespace {

using syntax::Operator;

/// The host's object that a value is, or that a number or a string was taken from.
const Host* objectOf(const Value& value) {
  if (const auto* host = value.as<Host>()) return host;
  return value.as<Composite>() ? nullptr : value.origin.get();
}

const Host* objectAmong(const Values& values, bool looksInside) {
  for (const Value& value : values) {
    const auto* whole = looksInside ? value.as<Composite>() : nullptr;
    if (const Host* host = whole ? objectAmong(whole->items, true) : objectOf(value)) return host;
  }
  return nullptr;
}

bool isAggregate(const Value& value) {
  const Composite* record = composite(value, Composite::Kind::Record);
  return record && !record->isSequence();
}

}  // namespace

Value Interpreter::accept(Host::Answer answer, std::vector<Constant> question) {
  if (answer.stillHolds && guardedQuestions_.insert({Sequence{std::move(question)}}).second) {
    reads.push_back({.isUntouched = std::move(answer.stillHolds)});
  }
  return resolve(fromConstant(answer.value));
}

std::optional<Value> Interpreter::askHost(const Host& host, std::string_view operation, const Values& operands) {
  std::vector<Constant> constants;
  for (const Value& operand : operands) {
    std::optional<Constant> constant = toConstant(emit.known(operand));
    if (!constant) return std::nullopt;
    constants.push_back(std::move(*constant));
  }
  std::optional<Host::Answer> answer = host.apply(operation, constants);
  if (!answer) return std::nullopt;
  constants.push_back({std::string(operation)});
  return accept(std::move(*answer), std::move(constants));
}

std::optional<Value> Interpreter::callSpecialMethod(std::string_view operation, const Values& operands) {
  const Composite* record = composite(operands.front(), Composite::Kind::Record);
  if (!record) return std::nullopt;
  const std::optional<Value> method = instanceAttribute(operands.front(), record->type, format("__{}__", operation));
  if (!method || !composite(*method, Composite::Kind::Method)) return std::nullopt;
  return call(*method, {Values(operands.begin() + 1, operands.end())});
}

std::optional<Value> Interpreter::applyToObjects(std::string_view operation, const Values& operands) {
  if (std::optional<Value> result = callSpecialMethod(operation, operands)) return result;
  const Composite* slice = operation == "getitem" ? composite(operands.back(), Composite::Kind::Slice) : nullptr;
  if (const auto* sliced = slice ? operands.front().as<Host>() : nullptr) {
    const std::optional<Value> index = askHost(*sliced, "slice", slice->items);
    return index ? askHost(*sliced, operation, {operands.front(), *index}) : std::nullopt;
  }
  const Host* host = objectAmong(operands, false);
  return host ? askHost(*host, operation, operands) : std::nullopt;
}

std::optional<Value> Interpreter::binaryOnObjects(Operator op, const Value& left, const Value& right) {
  const auto* first = left.as<Composite>();
  const auto* second = right.as<Composite>();
  if (op == Operator::Is || op == Operator::IsNot) {
    if (first && second && first != second && isInPlainPython() && identical(left, right)) {
      unsupported("`is` between equal collections");
    }
    const bool areObjects = objectOf(left) && objectOf(right);
    const std::optional<Value> same = areObjects ? askHost(*objectOf(left), "is", {left, right}) : std::nullopt;
    return same ? std::optional<Value>(isTrue(*same) == (op == Operator::Is)) : std::nullopt;
  }
  if (!first && !second && !objectOf(left) && !objectOf(right)) return std::nullopt;

  const bool searches = op == Operator::In || op == Operator::NotIn;
  const bool equates = op == Operator::Equal || op == Operator::NotEqual;
  const Values operands = searches ? Values{right, left} : Values{left, right};
  std::optional<Value> result = callSpecialMethod(specialName(op), operands);
  if (!result && !searches) result = callSpecialMethod(reflectedName(op), {right, left});
  if (const auto equal = !result && op == Operator::NotEqual ? callSpecialMethod("eq", operands) : std::nullopt) {
    return equal->as<Tensor>() ? Value(emit.unary(Operator::Not, *equal->as<Tensor>())) : Value(!truth(*equal));
  }
  // Collections are compared by their items, so an object inside one has a say too.
  if (const Host* host = result ? nullptr : objectAmong(operands, op >= Operator::Equal)) {
    result = askHost(*host, specialName(op), operands);
  }
  if (result) return searches ? Value(truth(*result) == (op == Operator::In)) : *result;

  if (equates && first && second) {
    const bool differInKind = isAggregate(left) || isAggregate(right)
                                  ? !first->hasFormOf(*second)
                                  : isInPlainPython() && first->isList != second->isList;
    if (differInKind) return op == Operator::NotEqual;
  }
  if (op < Operator::Equal && (isAggregate(left) || isAggregate(right))) failOperands(op, left, right);
  return std::nullopt;
}

bool Interpreter::truth(const Value& given) {
  const Value value = given.as<Tensor>() ? emit.known(given) : given;
  std::optional<Value> own = applyToObjects("bool", {value});
  if (!own) own = callSpecialMethod("len", {value});
  if (own) return truth(*own);
  if (value.as<Tensor>()) fail("not-constant", format("the truth of {} is not known at compile time", describe(value)));
  if (composite(value, Composite::Kind::Range)) return !itemsOf(value).empty();
  return isAggregate(value) || isTrue(value);
}

}  // namespace despina::frontend
