#include "gpu/analysis/launch_reader.h"

#include <algorithm>

namespace despina::gpu {

using namespace ir;

std::optional<LaunchExpression> LaunchReader::read(const analysis::Polynomial& polynomial) const {
  LaunchExpression sum{LaunchExpression::Kind::Sum};
  for (const analysis::Polynomial::Term& term : polynomial.terms()) {
    LaunchExpression product{LaunchExpression::Kind::Product, 0, {fixed(term.coefficient)}};
    for (const ValueId symbol : term.factors) {
      std::optional<LaunchExpression> factor = read(symbol);
      if (!factor) return {};
      product.operands.push_back(*std::move(factor));
    }
    sum.operands.push_back(std::move(product));
  }
  return sum;
}

bool LaunchReader::isNonNegative(const LaunchExpression& expression) const {
  if (expression.kind == LaunchExpression::Kind::Parameter) return fn_.parameters[expression.value].facts.isNonNegative;
  return expression.value >= 0 && std::all_of(expression.operands.begin(), expression.operands.end(),
                                              [&](const LaunchExpression& each) { return isNonNegative(each); });
}

std::optional<LaunchExpression> LaunchReader::read(ValueId symbol) const {
  if (!isInteger(fn_.dtype(symbol))) return {};
  if (const std::optional<int> parameter = fn_.parameterIndex(symbol))
    return LaunchExpression{LaunchExpression::Kind::Parameter, *parameter};
  const Op* op = fn_.definer(symbol);
  if (!op || bitWidth(fn_.dtype(symbol)) < 32 || !isSigned(fn_.dtype(symbol))) return {};
  const auto operand = [&](int i) { return read(kernel_.integers.congruent(op->operands[i])); };
  if (op->kind == OpKind::Hint) return operand(0);
  if (op->kind == OpKind::Add || op->kind == OpKind::Mul || op->kind == OpKind::Div) {
    const std::optional<LaunchExpression> left = operand(0);
    const std::optional<LaunchExpression> right = operand(1);
    if (!left || !right || !isNonNegative(*left) || !isNonNegative(*right)) return {};
    const auto kind = op->kind == OpKind::Add   ? LaunchExpression::Kind::Sum
                      : op->kind == OpKind::Mul ? LaunchExpression::Kind::Product
                                                : LaunchExpression::Kind::Quotient;
    return LaunchExpression{kind, 0, {*left, *right}};
  }
  return {};
}

}  // namespace despina::gpu
