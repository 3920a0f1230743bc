#pragma once

#include <span>

#include "frontend/value.h"
#include "syntax/ast.h"

namespace despina::frontend {

/// Local names in the order of their first assignment, which keeps the IR the same from run to run.
using Variables = std::vector<std::pair<std::string_view, Value>>;

/// A function or a lambda, parsed and ready to be inlined. With neither, it is just a scope to evaluate in.
struct Function {
  std::shared_ptr<const syntax::Module> module;
  const syntax::Stmt* definition = nullptr;
  const syntax::Expr* lambda = nullptr;
  /// Its other names come from one of these two.
  HostPointer host;
  const prelude::Entry* entry = nullptr;
  Variables captured;
  /// Assigning a number to a variable makes it a run-time scalar only in a `jit` function.
  bool isJit = false;
  FunctionSource::Binding binding = FunctionSource::Binding::Method;

  std::string_view name() const { return definition ? std::string_view(definition->name) : "lambda"; }
  std::span<const syntax::Expr* const> parameters() const {
    return definition ? std::span(definition->items) : std::span(lambda->items).subspan(1);
  }
};

/// Whether a function or a class has a decorator whose last word is `word`.
bool hasDecorator(const syntax::Stmt& definition, std::string_view word);
/// What `@staticmethod` and `@property` say.
FunctionSource::Binding bindingOf(const syntax::Stmt& definition);
/// The annotated names in the body of a class.
std::vector<std::string> fieldsOf(const syntax::Stmt& definition);
/// The last statement in the body of a class that gives `name` a value, or null.
const syntax::Stmt* memberOf(const syntax::Stmt& definition, std::string_view name);
/// Whether an annotation says `constexpr`, perhaps inside a string.
bool saysConstexpr(const syntax::Expr* annotation);

}  // namespace despina::frontend
