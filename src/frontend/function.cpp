#include "frontend/function.h"

#include <algorithm>

namespace despina::frontend {

using syntax::Expr;
using syntax::ExprKind;
using syntax::Stmt;
using syntax::StmtKind;

const Value* findVariable(const Variables& variables, std::string_view name) {
  const auto found =
      std::find_if(variables.begin(), variables.end(), [&](const auto& pair) { return pair.first == name; });
  return found == variables.end() ? nullptr : &found->second;
}

std::string_view lastWordOf(const Expr& decorator) {
  return (decorator.kind == ExprKind::Call ? decorator[0] : decorator).text;
}

bool hasDecorator(const Stmt& definition, std::string_view word) {
  return std::any_of(definition.decorators.begin(), definition.decorators.end(),
                     [&](const Expr* decorator) { return lastWordOf(*decorator) == word; });
}

FunctionSource::Binding bindingOf(const Stmt& definition) {
  if (hasDecorator(definition, "staticmethod")) return FunctionSource::Binding::Static;
  return hasDecorator(definition, "property") ? FunctionSource::Binding::Property : FunctionSource::Binding::Method;
}

std::vector<std::string> fieldsOf(const Stmt& definition) {
  std::vector<std::string> fields;
  for (const Stmt* member : definition.body) {
    if (member->kind == StmtKind::Annotated) fields.push_back(member->items[1]->text);
  }
  return fields;
}

const Stmt* memberOf(const Stmt& definition, std::string_view name) {
  const auto found = std::find_if(definition.body.rbegin(), definition.body.rend(), [&](const Stmt* member) {
    if (member->kind == StmtKind::Function) return member->name == name;
    const bool assigns = member->kind == StmtKind::Assign || member->kind == StmtKind::Annotated;
    return assigns && member->items[0] && member->items[1]->text == name;
  });
  return found == definition.body.rend() ? nullptr : *found;
}

bool saysConstexpr(const Expr* annotation) {
  if (!annotation) return false;
  if (annotation->kind == ExprKind::Subscript) return saysConstexpr(annotation->items[0]);
  return annotation->text.ends_with("constexpr");
}

}  // namespace despina::frontend
