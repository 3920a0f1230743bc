#pragma once

#include <span>

#include "frontend/value.h"
#include "syntax/ast.h"

namespace despina::frontend {

/// Local names in the order of their first assignment, which keeps the IR the same from run to run.
using Variables = std::vector<std::pair<std::string_view, Value>>;

/// The variables of one call, as the functions defined inside it see them: as they are when those are called, and
/// once the call is over, as it left them.
struct Enclosure {
  const Variables* live = nullptr;
  const Enclosure* outer = nullptr;
  Variables left;

  const Variables& variables() const { return live ? *live : left; }
};

/// A function or a lambda, parsed and ready to be inlined. With neither, it is just a scope to evaluate in.
struct Function {
  std::shared_ptr<const syntax::Module> module;
  const syntax::Stmt* definition = nullptr;
  const syntax::Expr* lambda = nullptr;
  /// Its other names come from one of these two.
  HostPointer host;
  const prelude::Entry* entry = nullptr;
  /// Of one that is defined inside another. Its defaults are evaluated there and then.
  const Enclosure* enclosure = nullptr;
  Variables defaults;
  /// Assigning a number to a variable makes it a run-time scalar only in a `jit` function.
  bool isJit = false;
  FunctionSource::Binding binding = FunctionSource::Binding::Method;

  /// The author's own Python, which is not marked `jit`.
  bool isPlain() const { return !isJit && entry == nullptr; }
  std::string_view name() const { return definition ? std::string_view(definition->name) : "lambda"; }
  std::span<const syntax::Expr* const> parameters() const {
    return definition ? std::span(definition->items) : std::span(lambda->items).subspan(1);
  }
};

/// Null if there is none of that name.
const Value* findVariable(const Variables& variables, std::string_view name);

/// The "jit" of `@jit`, `@triton.jit` and `@triton.jit(...)`.
std::string_view lastWordOf(const syntax::Expr& decorator);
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
