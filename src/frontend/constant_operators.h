#pragma once

#include "frontend/value.h"
#include "syntax/ast.h"

// Python's operators on compile-time values. Each throws Error where Python would raise.

namespace despina::frontend {

Value applyToConstants(syntax::Operator op, const Value& left, const Value& right);
Value applyToConstant(syntax::Operator op, const Value& operand);
/// Of a plain value. Interpreter::truth knows objects too.
bool isTrue(const Value& value);
bool areEqual(const Value& left, const Value& right);

/// The operator's special method, without its underscores; and the one that its right operand is asked for.
std::string_view specialName(syntax::Operator op);
std::string reflectedName(syntax::Operator op);

/// The characters of a string, each as a string.
Values charactersOf(std::string_view text);

/// The positions that a slice picks from `size` items.
struct Span {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

/// The parts of the slice are integers or None.
Span resolveSlice(const Values& parts, int64_t size);
/// Counts a negative index from the end, and refuses one out of range.
int64_t resolveIndex(const Integer& index, int64_t size);
/// `whole[index]`, of a tuple, a string or a dictionary.
Value subscriptConstant(const Value& whole, const Value& index);

/// One field of an f-string.
std::string formatField(const Value& value, std::string_view specification);

[[noreturn]] void failOperands(syntax::Operator op, const Value& left, const Value& right);

}  // namespace despina::frontend
