#include "frontend/constant_operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/limits.h"

namespace despina::frontend {
namespace {

using syntax::Operator;
using Kind = Composite::Kind;

void requireDivisor(bool isZero) {
  if (isZero) fail("division-by-zero", "division by zero");
}

int64_t shiftCount(const Integer& count) {
  if (count.isNegative()) fail("invalid-operands", "a shift count cannot be negative");
  return count.fitsInt64() ? count.wrapped() : INT64_MAX;
}

Integer power(Integer base, Integer exponent) {
  Integer result = 1;
  while (exponent != 0) {
    if ((exponent & 1) != 0) result = result * base;
    exponent = exponent >> 1;
    if (exponent != 0) base = base * base;
  }
  return result;
}

std::optional<Value> applyToIntegers(Operator op, const Integer& left, const Integer& right) {
  switch (op) {
    case Operator::Add: return left + right;
    case Operator::Subtract: return left - right;
    case Operator::Multiply: return left * right;
    case Operator::FloorDivide: requireDivisor(right == 0); return left.divide(right).first;
    case Operator::Modulo: requireDivisor(right == 0); return left.divide(right).second;
    case Operator::Power: return right.isNegative() ? std::nullopt : std::optional<Value>(power(left, right));
    case Operator::ShiftLeft: return left << shiftCount(right);
    case Operator::ShiftRight: return left >> shiftCount(right);
    case Operator::BitAnd: return left & right;
    case Operator::BitOr: return left | right;
    case Operator::BitXor: return left ^ right;
    default: return std::nullopt;
  }
}

double flooredRemainder(double left, double right) {
  requireDivisor(right == 0);
  const double remainder = std::fmod(left, right);
  return remainder != 0 && (remainder < 0) != (right < 0) ? remainder + right : remainder;
}

std::optional<Value> applyToReals(Operator op, double left, double right) {
  switch (op) {
    case Operator::Add: return left + right;
    case Operator::Subtract: return left - right;
    case Operator::Multiply: return left * right;
    case Operator::Divide: requireDivisor(right == 0); return left / right;
    case Operator::FloorDivide: return std::round((left - flooredRemainder(left, right)) / right);
    case Operator::Modulo: return flooredRemainder(left, right);
    case Operator::Power:
      requireDivisor(left == 0 && right < 0);
      if (left < 0 && std::isfinite(left) && right != std::floor(right)) return std::nullopt;  // a complex number
      return std::pow(left, right);
    default: return std::nullopt;
  }
}

std::optional<Value> applyToNumbers(Operator op, const Value& left, const Value& right) {
  const std::optional<Integer> a = left.integer();
  const std::optional<Integer> b = right.integer();
  const std::optional<Value> exact = a && b ? applyToIntegers(op, *a, *b) : std::nullopt;
  if (!exact) return applyToReals(op, left.real(), right.real());
  const bool logical = op == Operator::BitAnd || op == Operator::BitOr || op == Operator::BitXor;
  return logical && left.as<bool>() && right.as<bool>() ? Value(isTrue(*exact)) : exact;
}

template <typename Items>
Items concatenate(Items left, const Items& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

/// Stops just past the limit on sizes, which making the value then reports.
template <typename Items>
Items repeat(const Items& items, const Integer& times) {
  Items result;
  for (int64_t i = 0; !items.empty() && times > i && std::ssize(result) <= kMaxItems; ++i) {
    result.insert(result.end(), items.begin(), items.end());
  }
  return result;
}

std::optional<Value> applyToSequences(Operator op, const Value& left, const Value& right) {
  const auto* text = left.as<std::string>();
  if (op == Operator::Add && text && right.as<std::string>()) return *text + *right.as<std::string>();
  const bool isList = left.items() && left.as<Composite>()->isList;
  if (op == Operator::Add && left.items() && right.items()) {
    return tuple(concatenate(*left.items(), *right.items()), isList);
  }
  if (op != Operator::Multiply) return std::nullopt;
  if (left.isNumber()) return applyToSequences(op, right, left);
  const std::optional<Integer> times = right.integer();
  if (times && text) return repeat(*text, *times);
  if (times && left.items()) return tuple(repeat(*left.items(), *times), isList);
  return std::nullopt;
}

std::partial_ordering order(Operator op, const Value& left, const Value& right) {
  const std::optional<Integer> a = left.integer();
  const std::optional<Integer> b = right.integer();
  if (a && b) return *a <=> *b;
  if (left.isNumber() && right.isNumber()) return left.real() <=> right.real();
  if (left.as<std::string>() && right.as<std::string>()) return *left.as<std::string>() <=> *right.as<std::string>();
  if (!left.items() || !right.items()) failOperands(op, left, right);
  const Values& first = *left.items();
  const Values& second = *right.items();
  const auto [x, y] = std::mismatch(first.begin(), first.end(), second.begin(), second.end(), areEqual);
  if (x == first.end() || y == second.end()) return first.size() <=> second.size();
  return order(op, *x, *y);
}

const Value* findKey(const Composite& dictionary, const Value& key) {
  for (size_t i = dictionary.items.size(); i > 0; i -= 2) {
    if (areEqual(dictionary.items[i - 2], key)) return &dictionary.items[i - 1];
  }
  return nullptr;
}

bool contains(const Value& whole, const Value& part) {
  if (const Composite* dictionary = composite(whole, Kind::Dictionary)) return findKey(*dictionary, part) != nullptr;
  if (whole.as<std::string>() && part.as<std::string>()) {
    return whole.as<std::string>()->find(*part.as<std::string>()) != std::string::npos;
  }
  if (const Composite* range = composite(whole, Kind::Range); range && !range->holdsTensor && part.integer()) {
    const Integer step = *range->items[2].integer();
    const auto [steps, rest] = (*part.integer() - *range->items[0].integer()).divide(step);
    const Integer stop = *range->items[1].integer();
    return rest == 0 && steps >= 0 && (step.isNegative() ? *part.integer() > stop : *part.integer() < stop);
  }
  if (const Composite* iterator = composite(whole, Kind::Iterator); iterator && !*iterator->isUsedUp) {
    *iterator->isUsedUp = true;
    return contains(iterator->items[0], part);
  }
  if (!whole.items() && !composite(whole, Kind::Set)) failOperands(Operator::In, part, whole);
  const Values& items = whole.as<Composite>()->items;
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return areEqual(item, part); });
}

/// Of two sets or two dictionaries, in which order does not count.
bool haveEqualEntries(const Composite& left, const Value& right) {
  const Composite& other = *right.as<Composite>();
  const bool hasValues = left.kind == Kind::Dictionary;
  for (size_t i = 0; i < left.items.size(); i += hasValues ? 2 : 1) {
    if (!contains(right, left.items[i])) return false;
    if (hasValues && !areEqual(left.items[i + 1], *findKey(other, left.items[i]))) return false;
  }
  return left.items.size() == other.items.size();
}

Values pick(const Values& items, const Span& span) {
  Values picked;
  for (int64_t i = 0; i < span.count; ++i) picked.push_back(items[span.start + i * span.step]);
  return picked;
}

}  // namespace

void failOperands(Operator op, const Value& left, const Value& right) {
  const auto brief = [](const Value& value) {
    return value.as<Tensor>()   ? spell(value.as<Tensor>()->type)
           : value.as<double>() ? "float"
           : value.isNumber()   ? "int"
                                : describe(value);
  };
  fail("invalid-operands",
       format("invalid operands of type {} and {} for `{}`", brief(left), brief(right), toString(op)));
}

bool areEqual(const Value& left, const Value& right) {
  if (left.isNumber() && right.isNumber()) return std::is_eq(order(Operator::Equal, left, right));
  if (left.items() && right.items()) {
    return std::equal(left.items()->begin(), left.items()->end(), right.items()->begin(), right.items()->end(),
                      areEqual);
  }
  if (left.as<std::string>() && right.as<std::string>()) return *left.as<std::string>() == *right.as<std::string>();
  for (const Kind kind : {Kind::Set, Kind::Dictionary}) {
    if (composite(left, kind) && composite(right, kind)) return haveEqualEntries(*left.as<Composite>(), right);
  }
  if (identical(left, right)) return true;
  if (left.isNumberOrTensor() && right.isNumberOrTensor()) {
    fail("not-constant", "tuples can be compared and searched only at compile time, but this needs a run-time value");
  }
  return false;
}

Value applyToConstants(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::Equal: return areEqual(left, right);
    case Operator::NotEqual: return !areEqual(left, right);
    case Operator::Less: return std::is_lt(order(op, left, right));
    case Operator::LessEqual: return std::is_lteq(order(op, left, right));
    case Operator::Greater: return std::is_gt(order(op, left, right));
    case Operator::GreaterEqual: return std::is_gteq(order(op, left, right));
    case Operator::Is: return identical(left, right);
    case Operator::IsNot: return !identical(left, right);
    case Operator::In: return contains(right, left);
    case Operator::NotIn: return !contains(right, left);
    default: break;
  }
  const bool numbers = left.isNumber() && right.isNumber();
  std::optional<Value> result = numbers ? applyToNumbers(op, left, right) : applyToSequences(op, left, right);
  if (!result) failOperands(op, left, right);
  return std::move(*result);
}

Value applyToConstant(Operator op, const Value& operand) {
  if (op == Operator::Not) return !isTrue(operand);
  if (const std::optional<Integer> number = operand.integer()) {
    return op == Operator::Negate ? -*number : op == Operator::Invert ? ~*number : *number;
  }
  if (operand.as<double>() && op != Operator::Invert) return op == Operator::Negate ? -operand.real() : operand.real();
  fail("invalid-operands", format("`{}` cannot be applied to {}", toString(op), describe(operand)));
}

bool isTrue(const Value& value) {
  if (value.isNumber()) return value.real() != 0;
  if (const auto* text = value.as<std::string>()) return !text->empty();
  if (const auto* whole = value.as<Composite>()) return !whole->items.empty();
  return !value.isNone();
}

std::string_view specialName(Operator op) {
  constexpr std::array<std::string_view, static_cast<size_t>(Operator::Invert) + 1> kNames = {
      "add", "sub",      "mul",      "matmul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift",
      "and", "or",       "xor",      "eq",     "ne",      "lt",       "le",  "gt",  "ge",     "is",
      "is",  "contains", "contains", "",       "",        "",         "neg", "pos", "invert"};
  return kNames[static_cast<size_t>(op)];
}

std::string reflectedName(Operator op) {
  std::string name(specialName(op));
  if (op < Operator::Equal) return "r" + name;
  if (op >= Operator::Less) name[0] = name[0] == 'l' ? 'g' : 'l';
  return name;
}

Values charactersOf(std::string_view text) {
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  Values characters;
  for (auto begin = text.begin(); begin != text.end();) {
    const auto end = std::find_if_not(begin + 1, text.end(), continues);
    characters.emplace_back(std::string(begin, end));
    begin = end;
  }
  return characters;
}

Span resolveSlice(const Values& parts, int64_t size) {
  const auto part = [&](size_t which, int64_t absent) {
    if (parts[which].isNone()) return absent;
    const std::optional<Integer> number = parts[which].integer();
    if (!number) fail("not-constant", format("a slice takes compile-time integers, not {}", describe(parts[which])));
    return std::clamp<Integer>(*number, -size - 1, size + 1).wrapped();
  };
  const int64_t step = part(2, 1);
  if (step == 0) fail("invalid-index", "the step of a slice cannot be zero");
  const int64_t low = step > 0 ? 0 : -1;
  const auto place = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + size : bound, low, size + low); };
  const int64_t start = place(part(0, step > 0 ? 0 : size));
  const int64_t stop = place(part(1, step > 0 ? size : -size - 1));
  return {start, step, std::max<int64_t>(0, (stop - start + step + (step > 0 ? -1 : 1)) / step)};
}

int64_t resolveIndex(const Integer& index, int64_t size) {
  if (index < -size || index >= size) {
    fail("invalid-index", format("index {} is out of range for a size of {}", index.toString(), size));
  }
  return index.isNegative() ? index.wrapped() + size : index.wrapped();
}

Value subscriptConstant(const Value& whole, const Value& index) {
  if (const Composite* dictionary = composite(whole, Kind::Dictionary)) {
    if (const Value* found = findKey(*dictionary, index)) return *found;
    fail("invalid-index", format("the dictionary has no key {}", show(index)));
  }
  if (const auto* text = whole.as<std::string>()) {
    const Value picked = subscriptConstant(tuple(charactersOf(*text)), index);
    return picked.items() ? Value(join(*picked.items(), "", show)) : picked;
  }
  if (!whole.items()) fail("invalid-index", format("{} cannot be indexed", describe(whole)));
  const int64_t size = std::ssize(*whole.items());
  if (const Composite* slice = composite(index, Kind::Slice)) {
    return tuple(pick(*whole.items(), resolveSlice(slice->items, size)), whole.as<Composite>()->isList);
  }
  const std::optional<Integer> number = index.integer();
  if (!number) {
    fail("not-constant", format("the index of a tuple must be a compile-time integer, not {}", describe(index)),
         index.as<Tensor>() ? "to visit the items in a loop, use `tl.static_range`" : "");
  }
  return (*whole.items())[resolveIndex(*number, size)];
}

std::string formatField(const Value& value, std::string_view specification) {
  std::string text = show(value);
  if (specification.empty()) return text;
  const std::string refusal = format("{} cannot be formatted with `{}`", describe(value), specification);
  constexpr size_t kLongest = 6;  // keeps a huge width from exhausting memory
  if (specification.size() > kLongest) fail("invalid-argument", refusal);
  const std::string pattern = format("{{:{}}}", specification);  // fmt's specifications are Python's
  const bool asReal = std::string_view("eEfFgG").find(specification.back()) != std::string_view::npos;
  const double real = value.real();
  const int64_t whole = value.integer().value_or(0).wrapped();
  try {
    if (value.as<double>() || (asReal && value.isNumber())) return formatErased(pattern, fmt::make_format_args(real));
    if (value.integer() == whole) return formatErased(pattern, fmt::make_format_args(whole));
    return formatErased(pattern, fmt::make_format_args(text));
  } catch (const std::runtime_error&) {
    fail("invalid-argument", refusal);
  }
}

}  // namespace despina::frontend
