#pragma once

#include "frontend/emitter.h"
#include "frontend/function.h"

// Where Triton 3.6 refuses what Despina accepts, or gives another result. Under `Options::strict` the interpreter shows
// these functions what the author's `jit` functions do. They look at values that it has accepted already, and throw the
// Error "not-portable", or leave a warning with the emitter. Calls of builtins are in bound_call.h.

namespace despina::frontend::portability {

/// "Triton 3.6 refuses <what>"
[[noreturn]] void refuse(std::string_view what, std::string portableSpelling);
/// Whether Triton has it as a tensor, though Despina may know its value.
bool isRunTime(const Value& value);

// ---- syntax.cpp

void checkSyntax(const syntax::Expr& expr);
void checkSyntax(const syntax::Stmt& stmt);

// ---- values.cpp

/// Any expression's.
void checkResult(const Value& value);
void checkGlobal(const Function& reader, std::string_view name, const Value& value);
void checkUnary(syntax::Operator op, const Value& operand);
void checkBinary(syntax::Operator op, const Value& left, const Value& right);
/// Of two operands that are promoted to one type.
void checkPromotion(const Value& left, const Value& right);
/// Of a value that is converted to that type.
void checkConversion(const Value& value, DType to);
void checkIndex(const Value& object, const Value& index);
void checkAttribute(const Emitter& emit, const syntax::Expr& expr, const Value& object, const Value& found);
/// Of an f-string's field.
void checkFormatted(const Value& value);
void checkAssignment(const syntax::Stmt& stmt, const Value& value, const Variables& variables);
void checkComprehension(Emitter& emit, const syntax::Expr& clause, const Value& iterable);
void checkCondition(const Value& value);
void checkLoopCondition(const Value& value);
/// Of `first if chooser else second`, at run time.
void checkAlternatives(const Value& chooser, const Value& first, const Value& second);
/// Of two values that run-time control flow chooses between. `what` names them, and `where` the control flow.
void checkSameType(const Value& first, const Value& second, std::string_view what, std::string_view where);
/// The same for each variable that both have.
void checkSameTypes(const Variables& first, const Variables& second, std::string_view where);

// ---- differences.cpp

/// Of each masked load with no `other` whose unset lanes are plainly summed or stored.
void warnOfUnsetLanes(Emitter& emit);

}  // namespace despina::frontend::portability
