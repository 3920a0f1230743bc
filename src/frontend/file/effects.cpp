#include "frontend/file/effects.h"

#include <algorithm>

#include "frontend/file/imports.h"

namespace despina::frontend::file {
namespace {

using syntax::Expr;
using syntax::ExprKind;
using syntax::Stmt;
using syntax::StmtKind;

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// Whether an expression gives the module's own variables, under whatever names.
bool reachesGlobals(const Expr& expr, bool isInFunction) {
  if (expr.kind == ExprKind::Name) return isOneOf(expr.text, {"globals", "exec", "eval"});
  if (expr.kind == ExprKind::Attribute) return isOneOf(expr.text, {"__globals__", "f_globals"});
  if (expr.kind == ExprKind::Subscript) return expr[0].text == "modules" && expr[1].text == "__name__";
  if (expr.kind != ExprKind::Call) return false;
  if (expr.items.size() == 1) return !isInFunction && isOneOf(expr[0].text, {"vars", "locals"});
  return isOneOf(expr[0].text, {"import_module", "__import__", "get"}) && expr[1].text == "__name__";
}

/// Follows code to the objects that it mentions, and those to their functions' code. It keeps a worklist, as either
/// chain may be of any length. Names are taken to be global even where they are not, which errs towards refusing.
class Effects {
 public:
  /// Where a piece of code is written, and when it runs.
  struct Place {
    Scope* scope;
    bool bindsInScope = true;
    bool mayRunLater = false;

    Place inFunction() const { return {scope->module ? scope->module : scope, false, true}; }
  };

  explicit Effects(ObstaclePointer obstacle) : obstacle_(std::move(obstacle)) {}

  void add(const Stmt& stmt, Place place) {
    pending_.emplace_back([this, &stmt, place] { visit(stmt, place); });
  }

  void add(const Expr* expr, Place place, Use::Kind kind = Use::Kind::Escape) {
    if (expr) pending_.emplace_back([this, expr, place, kind] { visit(*expr, place, kind); });
  }

  void add(const Binding& binding, const Use& use) {
    if (!binding.obstacle) visit(binding.value, use);
  }

  void forgetAll(Scope& scope) {
    scope.opened = obstacle_;
    scope.project.stepsTaken += std::ssize(scope.bindings);
    for (auto& [name, binding] : scope.bindings) {
      if (binding.obstacle || isOfTheLanguage(binding) || name == "__name__") continue;
      add(std::exchange(binding, {.obstacle = obstacle_}), {});
    }
  }

  void run() {
    while (!pending_.empty()) {
      const std::function<void()> next = std::move(pending_.back());
      pending_.pop_back();
      next();
    }
  }

 private:
  // ---- Code

  void visit(const Stmt& stmt, Place place) {
    Place inside = place;
    for (const Expr* decorator : stmt.decorators) add(decorator, place);
    switch (stmt.kind) {
      case StmtKind::Import:
      case StmtKind::ImportFrom: return visitImport(stmt, place);
      case StmtKind::Global: return visitGlobal(*stmt.items[0], place);
      case StmtKind::Function:
      case StmtKind::Class:
      case StmtKind::TypeAlias:
        assign(stmt.name, place);
        if (place.bindsInScope) forgetKernel(*place.scope, stmt.name);
        inside = stmt.kind == StmtKind::Function ? place.inFunction() : Place{place.scope, false, place.mayRunLater};
        break;
      default: break;
    }
    for (size_t i = 0; i < stmt.items.size(); ++i) {
      if (!stmt.items[i]) continue;
      if (isTarget(stmt, i)) visitTarget(*stmt.items[i], place);
      if (stmt.kind == StmtKind::Clause && stmt.name == "case" && i == 0) visitPattern(*stmt.items[0], place);
      if (isTarget(stmt, i) && stmt.kind != StmtKind::Augmented) continue;
      const bool onlyReads = stmt.kind == StmtKind::For || stmt.kind == StmtKind::If || stmt.kind == StmtKind::Assert;
      add(stmt.items[i], place, onlyReads ? Use::Kind::Read : Use::Kind::Escape);
    }
    if (stmt.kind == StmtKind::Function && hasDecorator(stmt, "jit") && !callsInPython(stmt)) return;
    for (const Stmt* inner : stmt.body) add(*inner, inside);
    for (const Stmt* inner : stmt.orElse) add(*inner, inside);
  }

  /// Other libraries' `jit` leave a function in Python.
  static bool callsInPython(const Stmt& function) {
    const Expr& nearest = *function.decorators.back();
    const Expr& named = nearest.kind == ExprKind::Call ? nearest[0] : nearest;
    return named.kind == ExprKind::Attribute && !isOneOf(named[0].text, {"triton", "despina"});
  }

  static bool isTarget(const Stmt& stmt, size_t item) {
    switch (stmt.kind) {
      case StmtKind::Assign: return item > 0;
      case StmtKind::Augmented:
      case StmtKind::Annotated: return item == 1;
      case StmtKind::Delete:
      case StmtKind::For: return item == 0;
      case StmtKind::With: return item % 2 == 1;
      case StmtKind::Clause: return stmt.name == "except" && item == 1;
      default: return false;
    }
  }

  void visitTarget(const Expr& target, Place place) {
    if (target.kind == ExprKind::Name) return assign(target.text, place);
    if (target.kind == ExprKind::Attribute) return add(&target, place, Use::Kind::Store);
    for (const Expr* part : target.items)
      target.kind == ExprKind::Subscript ? add(part, place) : visitTarget(*part, place);
  }

  void visitPattern(const Expr& pattern, Place place) {
    if (pattern.kind == ExprKind::Name) assign(pattern.text, place);
    if (pattern.kind == ExprKind::Attribute) return;
    for (size_t i = pattern.kind == ExprKind::Call ? 1 : 0; i < pattern.items.size(); ++i) {
      if (const Expr* part = pattern.items[i])
        pending_.emplace_back([this, part, place] { visitPattern(*part, place); });
    }
  }

  void visitGlobal(const Expr& names, Place place) {
    for (const Expr* name : names.items) visitGlobal(*name, place);
    if (names.kind != ExprKind::Name || (place.bindsInScope && !place.scope->module)) return;
    Scope& module = *place.inFunction().scope;
    use(module, names.text, {}, true);
    module.assignedLater.emplace(names.text, obstacle_);
    forget(module, names.text);
  }

  void visitImport(const Stmt& stmt, Place place) {
    for (const Expr* alias : stmt.items) {
      const Import import = resolveImport(*place.scope, stmt, *alias, obstacle_);
      add(import.binding, {});
      if (import.name != "*") {
        assign(import.name, place);
      } else if (place.bindsInScope) {
        forgetAll(*place.scope);
      }
    }
  }

  void visit(const Expr& expr, Place place, Use::Kind kind) {
    Use found{kind};
    const Expr* root = &expr;
    for (; root->kind == ExprKind::Attribute; root = root->items[0]) {
      if (reachesGlobals(*root, !place.bindsInScope)) exposeGlobals(place);
      found.path.push_back(root->text);
    }
    if (reachesGlobals(*root, !place.bindsInScope)) exposeGlobals(place);
    std::reverse(found.path.begin(), found.path.end());
    if (root->kind == ExprKind::Name)
      return use(place.scope->holderOf(root->text), root->text, found, place.mayRunLater);
    if (root->kind == ExprKind::Walrus) assign((*root)[0].text, place);
    if (root->kind == ExprKind::Lambda) place = place.inFunction();
    if (root->kind == ExprKind::Comprehension && root->text == "(") place.mayRunLater = true;
    for (size_t i = 0; i < root->items.size(); ++i) {
      add(root->items[i], place, onlyReads(*root, i, *place.scope) ? Use::Kind::Read : Use::Kind::Escape);
    }
  }

  /// Whether an expression neither changes nor passes on one of its operands, though it may do so with its items.
  static bool onlyReads(const Expr& expr, size_t operand, Scope& scope) {
    switch (expr.kind) {
      case ExprKind::Subscript:
      case ExprKind::Compare:
      case ExprKind::Link:
      case ExprKind::Unary:
      case ExprKind::Field:
      case ExprKind::Clause:
      case ExprKind::Starred:
      case ExprKind::DoubleStarred: return true;
      case ExprKind::Binary: return expr.op != syntax::Operator::And && expr.op != syntax::Operator::Or;
      case ExprKind::Call:
        return operand > 0 && expr[0].kind == ExprKind::Name && !scope.holderOf(expr[0].text).member(expr[0].text) &&
               isOneOf(expr[0].text, {"print", "len", "sum", "min", "max", "sorted", "list", "tuple", "dict", "set",
                                      "str", "repr", "zip", "enumerate", "reversed", "any", "all", "isinstance"});
      default: return false;
    }
  }

  // ---- Names

  void assign(std::string_view name, Place place) {
    if (place.bindsInScope) forget(*place.scope, name);
  }

  void forget(Scope& scope, std::string_view name) {
    // The name may still have its value, of which later code may then do anything unseen.
    if (const Binding* binding = scope.member(name)) add(*binding, {});
    bind(scope, name, {.obstacle = obstacle_});
  }

  void forgetKernel(const Scope& scope, std::string_view name) {
    const auto found = scope.project.kernels.find(name);
    if (&scope == scope.project.root && found != scope.project.kernels.end()) found->second = {.obstacle = obstacle_};
  }

  void use(Scope& scope, std::string_view name, const Use& how, bool mayRunLater) {
    if (mayRunLater) scope.usedLater[std::string(name)].emplace(how, obstacle_);
    const Binding* binding = scope.member(name);
    if (binding) add(*binding, how);
    if (binding && how.kind == Use::Kind::Store && hasUnseenAttributes(*binding)) forget(scope, name);
  }

  /// Such as `math`, or a `tl.constexpr` with its `value`.
  static bool hasUnseenAttributes(const Binding& binding) {
    return !binding.obstacle && !isOfTheLanguage(binding) && !objectAs<Object>(binding.value) && !binding.value.origin;
  }

  void exposeGlobals(Place place) {
    Scope& module = *place.inFunction().scope;
    if (place.mayRunLater && !module.anyAssignedLater) module.anyAssignedLater = obstacle_;
    // A package fills in its own names this way. Its submodules are among them only because they were imported.
    for (auto& [name, binding] : module.bindings) {
      if (binding.isSubmodule) binding = {.obstacle = obstacle_};
    }
    escape(module);
  }

  // ---- Objects

  void visit(const Constant& value, const Use& how) {
    if (auto* scope = objectAs<Scope>(value)) return visit(*scope, how);
    if (auto* function = objectAs<Definition>(value)) return escape(*function);
    if (const auto* member = objectAs<Member>(value)) return visit(member->value, {});
    const auto* sequence = std::get_if<Sequence>(&value.value);
    Scope* type = sequence ? objectAs<Scope>(sequence->type) : nullptr;
    const bool readsOnly = how.path.empty() ? how.kind == Use::Kind::Read : isReadingAttribute(type, how);
    if (auto* storage = objectAs<Storage>(value.origin); storage && !readsOnly && !storage->escaped) {
      storage->escaped = obstacle_;
    }
    if (type && !readsOnly) pending_.emplace_back([this, type] { escape(*type); });
    forEachPart(value, [&](const Constant& part) { visit(part, {}); });
  }

  static bool isReadingAttribute(const Scope* type, const Use& how) {
    if (how.kind == Use::Kind::Store) return false;
    if (!type) return isOneOf(how.path.front(), {"get", "items", "keys", "values", "copy", "index", "count"});
    const std::vector<std::string> fields = type->fields().value_or(std::vector<std::string>());
    return std::find(fields.begin(), fields.end(), how.path.front()) != fields.end();
  }

  void visit(Scope& scope, const Use& how) {
    if (how.path.empty() || how.path.front() == "__dict__") {
      if (how.kind != Use::Kind::Read || !how.path.empty()) pending_.emplace_back([this, &scope] { escape(scope); });
      return;
    }
    const std::string_view name = how.path.front();
    if (how.kind == Use::Kind::Store && how.path.size() == 1) {
      scope.assignedLater.emplace(name, obstacle_);
      pending_.emplace_back([this, &scope, name] { forget(scope, name); });
      return;
    }
    // A method may be handed its class.
    const Binding* member = scope.member(name);
    if (scope.definition && (!member || member->obstacle)) return visit(scope, {});
    const Use rest{how.kind, {how.path.begin() + 1, how.path.end()}};
    pending_.emplace_back([this, &scope, name, rest] { use(scope, name, rest, true); });
  }

  void escape(Scope& scope) {
    if (scope.escaped && scope.definition) return;
    if (std::exchange(scope.escaped, obstacle_) == obstacle_) return;
    if (scope.base) visit(*scope.base, {});
    if (!scope.isSealed) return forgetAll(scope);
    for (const auto& [name, binding] : scope.bindings) add(binding, {});
  }

  void escape(Definition& function) {
    if (function.isJit || function.escaped) return;
    function.escaped = obstacle_;
    pending_.emplace_back([this, &function] {
      for (const auto& [name, binding] : function.defaults) add(binding, {});
    });
    for (const Stmt* stmt : function.stmt.body) add(*stmt, Place{&function.module}.inFunction());
  }

  ObstaclePointer obstacle_;
  std::vector<std::function<void()>> pending_;
};

}  // namespace

void assumeEffects(Scope& scope, const Stmt& stmt, const ObstaclePointer& obstacle) {
  Effects effects(obstacle);
  effects.add(stmt, {&scope});
  effects.run();
}

void assumeEffects(Scope& scope, const Expr& expr, const ObstaclePointer& obstacle) {
  Effects effects(obstacle);
  effects.add(&expr, {&scope});
  effects.run();
}

void assumeEscaped(const Binding& binding, const ObstaclePointer& obstacle) {
  Effects effects(obstacle);
  effects.add(binding, {});
  effects.run();
}

void assumeAnyAssigned(Scope& scope, const ObstaclePointer& obstacle) {
  Effects effects(obstacle);
  effects.forgetAll(scope);
  effects.run();
}

void bind(Scope& scope, std::string_view name, Binding binding) {
  if (const auto uses = scope.usedLater.find(name); uses != scope.usedLater.end() && !binding.obstacle) {
    scope.project.stepsTaken += std::ssize(uses->second);
    for (const auto& [use, obstacle] : uses->second) {
      Effects effects(obstacle);
      effects.add(binding, use);
      effects.run();
    }
  }
  const auto later = scope.assignedLater.find(name);
  const ObstaclePointer& overwriter = later != scope.assignedLater.end() ? later->second : scope.anyAssignedLater;
  if (overwriter && !binding.obstacle && !isOfTheLanguage(binding)) {
    if (!binding.isSubmodule) assumeEscaped(binding, overwriter);
    binding = {.obstacle = overwriter};
  }
  scope.bindings.insert_or_assign(std::string(name), std::move(binding));
}

}  // namespace despina::frontend::file
