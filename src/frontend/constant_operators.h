#pragma once

#include "frontend/value.h"
#include "syntax/ast.h"

// Python's operators on compile-time values. Each throws Error where Python would raise.

namespace despina::frontend {

Value applyToConstants(syntax::Operator op, const Value& left, const Value& right);
Value applyToConstant(syntax::Operator op, const Value& operand);
bool isTrue(const Value& value);
bool areEqual(const Value& left, const Value& right);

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
