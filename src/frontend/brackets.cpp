// `i < n & i > 0` means `i < (n & i) > 0`, since `&` and `|` bind more tightly than a comparison.

#include "frontend/interpreter.h"

namespace despina::frontend {
namespace {

using syntax::Expr;
using syntax::Operator;

bool isBareLogic(const syntax::Module& module, const Expr& expr) {
  if (expr.kind != syntax::ExprKind::Binary || (expr.op != Operator::BitAnd && expr.op != Operator::BitOr))
    return false;
  const std::string& text = module.source->text;
  const size_t before = text.find_last_not_of(" \t\r\n", expr.range.begin - 1);
  const size_t after = text.find_first_not_of(" \t\r\n", expr.range.end);
  return before >= text.size() || after >= text.size() || text[before] != '(' || text[after] != ')';
}

}  // namespace

void Interpreter::noteMixedLogic(const Expr& expr, const Value& left, const Value& right) {
  const auto isMask = [](const Value& value) { return value.as<Tensor>() && value.as<Tensor>()->dtype() == DType::I1; };
  if (isMask(left) != isMask(right)) mixedLogic_ = &expr;
}

/// `flags & 1 == 0` is fine, so a lone comparison is suspect only where a mask has met a number.
void Interpreter::warnOfMissingBrackets(const Expr& operand, bool isBetweenComparisons) {
  const Function& function = frame_->function;
  if (function.entry || !(isBetweenComparisons || &operand == mixedLogic_) || !isBareLogic(*function.module, operand))
    return;
  emit.warn("missing-brackets",
            format("`{}` binds more tightly than a comparison, so this compares `({})`", toString(operand.op),
                   function.module->text(operand.range)),
            format("put each comparison in brackets, as in `(i < n) {} (i > 0)`", toString(operand.op)));
}

}  // namespace despina::frontend
