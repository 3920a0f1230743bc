#include "frontend/file/reader.h"

#include <algorithm>

#include "frontend/file/classes.h"
#include "frontend/file/effects.h"
#include "frontend/file/imports.h"
#include "frontend/file/library.h"
#include "frontend/interpreter.h"
#include "syntax/parser.h"

namespace despina::frontend::file {
namespace {

using syntax::Expr;
using syntax::ExprKind;
using syntax::Stmt;
using syntax::StmtKind;

bool isOfLibdevice(const Binding& binding) {
  const auto* builtin = std::get_if<Builtin>(&binding.value.value);
  return builtin && builtin->name.starts_with("libdevice.");
}

/// Triton 3 moved functions from `tl.math` to libdevice. Where both have one, libdevice's is at least as exact.
bool areNamesakes(const Binding& a, const Binding& b) {
  const Binding& moved = isOfLibdevice(a) ? a : b;
  const Binding& old = isOfLibdevice(a) ? b : a;
  return isOfLibdevice(moved) &&
         old.imported ==
             "triton.language.math" + moved.imported.substr(std::min(moved.imported.rfind('.'), moved.imported.size()));
}

/// Runs the body of a module or of a class.
class Reader {
 public:
  explicit Reader(Scope& scope)
      : scope_(scope), module_(scope.module ? *scope.module : scope), project_(scope.project) {}

  void run(const syntax::Suite& suite) {
    for (const Stmt* stmt : suite) {
      if (project_.stepsTaken > kMaxFileSteps) {
        throw Error({"length-limit", format("the file takes more than the limit of {} steps to read", kMaxFileSteps),
                     scope_.syntax->source->excerpt(stmt->range)});
      }
      execute(*stmt);
    }
  }

 private:
  void execute(const Stmt& stmt) {
    switch (stmt.kind) {
      case StmtKind::Pass: return;
      case StmtKind::Expression:
      case StmtKind::Assert:
      case StmtKind::Assign:
      case StmtKind::Augmented:
      case StmtKind::Annotated: return assignment(stmt);
      case StmtKind::Import:
      case StmtKind::ImportFrom: return import(stmt);
      case StmtKind::If: return ifStatement(stmt);
      case StmtKind::Try: return tryStatement(stmt);
      case StmtKind::Function: return function(stmt);
      case StmtKind::Class: return classDefinition(stmt);
      default: return skip(stmt, obstacleAt(stmt.range, "only Python can run this statement"));
    }
  }

  // ---- What is not followed

  ObstaclePointer obstacleAt(SourceRange range, std::string cause) const {
    return std::make_shared<Obstacle>(Obstacle{scope_.syntax->source, range, std::move(cause)});
  }

  /// An exception may be raised here. Inside a `try`, what follows may then never run.
  void mayRaise(const ObstaclePointer& obstacle) {
    if (!obstacle) return;
    if (!module_.mayRaise) module_.mayRaise = obstacle;
    if (tryDepth_ > 0 && !doubt_) doubt_ = obstacle;
  }

  void skip(const Stmt& stmt, const ObstaclePointer& obstacle) {
    mayRaise(obstacle);
    assumeEffects(scope_, stmt, obstacle);
  }

  /// A statement that may not run leaves a name with a value only if that is the one value it can have.
  void define(std::string_view name, Binding binding) {
    const auto earlier = scope_.bindings.find(name);
    if (doubt_ && earlier != scope_.bindings.end()) {
      const Binding& other = earlier->second;
      // With no language there would be no kernel, so what stands in for a missing one does not count.
      // Under an `if`, only a name that the language lacks does not: any other may be meant.
      const auto standsIn = [&](const Binding& one) {
        return isChoosingImports_ ? one.obstacle && isOfTheLanguage(one) : one.obstacle || one.value == Constant{};
      };
      if (isOfTheLanguage(other) && standsIn(binding)) return;
      if (isChoosingByVersion_ && areNamesakes(other, binding)) {
        if (!isOfLibdevice(binding)) return;
        return bind(scope_, name, std::move(binding));
      }
      const bool agrees = !other.obstacle && !binding.obstacle && other.value == binding.value;
      if (!agrees && !(isOfTheLanguage(binding) && standsIn(other))) {
        for (const Binding* lost : {&other, &std::as_const(binding)}) assumeEscaped(*lost, doubt_);
        binding = {.obstacle = doubt_};
      }
    }
    bind(scope_, name, std::move(binding));
  }

  // ---- Expressions

  /// Runs the compiler's own interpreter, which changes nothing and so may fail halfway. Null if it does not.
  ObstaclePointer attempt(SourceRange range, const std::function<void(Interpreter&, const Function&)>& work) {
    constexpr int64_t kLeastSteps = 10'000;  // so that one long computation does not cost the file its plain constants
    constexpr int64_t kBytesInAStep = 1024;  // an error counts the lines before it
    ir::Function scratch;
    const Options options;
    Interpreter interpreter(scratch, options);
    const int64_t allowed = interpreter.stepsLeft = std::max(kLeastSteps, kMaxSteps - project_.stepsTaken);
    ObstaclePointer obstacle;
    try {
      work(interpreter, {.module = scope_.syntax, .host = borrow(scope_)});
    } catch (const Error& error) {
      obstacle = obstacleAt(range, error.diagnostic().message);
      project_.stepsTaken += range.begin / kBytesInAStep;
    }
    project_.stepsTaken += allowed - interpreter.stepsLeft;
    return obstacle;
  }

  Constant keep(Interpreter& interpreter, const Value& value) {
    interpreter.step(value.as<Composite>() ? value.as<Composite>()->weight : 0);
    std::optional<Constant> constant = toConstant(value);
    if (!constant) fail("not-constant", format("a kernel file cannot keep {} in a variable", describe(value)));
    return project_.adopt(std::move(*constant));
  }

  /// Its value, or else an obstacle, whose effects are assumed.
  Binding evaluate(const Expr& expr) {
    Binding result;
    result.obstacle = attempt(expr.range, [&](Interpreter& interpreter, const Function& scope) {
      result.value = keep(interpreter, interpreter.evaluateIn(scope, expr));
    });
    mayRaise(result.obstacle);
    if (result.obstacle) assumeEffects(scope_, expr, result.obstacle);
    return result;
  }

  /// The dotted name of a decorator or a base class, with imports resolved. Empty if the files define it themselves.
  std::string dottedName(const Expr& expr) const {
    std::vector<std::string_view> path;
    const Expr* part = expr.kind == ExprKind::Call ? expr.items[0] : &expr;
    for (; part->kind == ExprKind::Attribute; part = part->items[0]) path.push_back(part->text);
    if (part->kind != ExprKind::Name) return {};
    const Binding* binding = scope_.holderOf(part->text).member(part->text);
    for (; binding && !path.empty() && objectAs<Scope>(binding->value); path.pop_back()) {
      binding = objectAs<Scope>(binding->value)->member(path.back());
      if (!binding) return {};
    }
    const bool isUnknownLanguage = binding && binding->obstacle && (part->text == "triton" || part->text == "despina");
    std::string name = !binding || isUnknownLanguage ? part->text : binding->imported;
    for (; !name.empty() && !path.empty(); path.pop_back()) name.append(".").append(path.back());
    return name;
  }

  // ---- Statements

  void assignment(const Stmt& stmt) {
    if (assignsKernel(stmt)) return;
    std::vector<std::string_view> names;
    Constant values;
    const ObstaclePointer obstacle = attempt(stmt.range, [&](Interpreter& interpreter, const Function& scope) {
      Values assigned;
      for (auto& [name, value] : interpreter.executeIn(scope, stmt)) {
        names.push_back(name);
        assigned.push_back(std::move(value));
      }
      values = keep(interpreter, tuple(std::move(assigned)));  // together, as they may be one list
    });
    if (obstacle) return skip(stmt, obstacle);
    for (size_t i = 0; i < names.size(); ++i) define(names[i], {std::get<Sequence>(values.value).items[i]});
  }

  void import(const Stmt& stmt) {
    const ObstaclePointer obstacle = obstacleAt(stmt.range, "only Python can import this");
    for (const Expr* alias : stmt.items) {
      Import import = resolveImport(scope_, stmt, *alias, obstacle);
      mayRaise(import.mayRaise);
      if (import.name != "*") {
        define(import.name, std::move(import.binding));
      } else if (const auto exports = exportsOf(import.binding)) {
        project_.stepsTaken += std::ssize(*exports);
        for (const auto& [name, binding] : *exports) define(name, binding);
      } else {
        assumeEscaped(import.binding, obstacle);
        assumeAnyAssigned(scope_, obstacle);
      }
    }
  }

  void ifStatement(const Stmt& first) {
    for (const Stmt* stmt = &first;; stmt = stmt->orElse.front()) {  // a chain of `elif` can be of any length
      bool holds = false;
      const ObstaclePointer obstacle = attempt(stmt->range, [&](Interpreter& interpreter, const Function& scope) {
        holds = interpreter.truthIn(scope, *stmt->items[0]);
      });
      if (obstacle) return onlyImportsTheLanguage(*stmt) ? importEitherWay(*stmt, obstacle) : skip(*stmt, obstacle);
      const bool isChained = stmt->orElse.size() == 1 && stmt->orElse.front()->kind == StmtKind::If;
      if (holds || !isChained) return run(holds ? stmt->body : stmt->orElse);
    }
  }

  static bool onlyImportsTheLanguage(const Stmt& first) {
    const auto isLanguage = [](std::string_view dotted) { return isOfTheLanguage({.imported = std::string(dotted)}); };
    for (std::vector<const Stmt*> pending{&first}; !pending.empty();) {
      const Stmt& stmt = *pending.back();
      pending.pop_back();
      pending.insert(pending.end(), stmt.body.begin(), stmt.body.end());
      pending.insert(pending.end(), stmt.orElse.begin(), stmt.orElse.end());
      if (stmt.kind == StmtKind::Import) {
        if (!std::ranges::all_of(stmt.items, isLanguage, &Expr::text)) return false;
      } else if (stmt.kind == StmtKind::ImportFrom) {
        if (!isLanguage(stmt.name)) return false;
      } else if (stmt.kind != StmtKind::If && stmt.kind != StmtKind::Try && stmt.kind != StmtKind::Clause &&
                 stmt.kind != StmtKind::Pass) {
        return false;
      }
    }
    return true;
  }

  /// Libraries ask which Triton they have, in ways of their own, only to find one function wherever it then lives. So a
  /// name keeps its value if all the branches in which the import can succeed agree.
  void importEitherWay(const Stmt& first, const ObstaclePointer& obstacle) {
    mayRaise(obstacle);
    const ObstaclePointer outer = std::exchange(doubt_, doubt_ ? doubt_ : obstacle);
    const bool wasChoosing = std::exchange(isChoosingImports_, true);
    const auto [begin, end] = first.items[0]->range;
    const bool namesTriton = scope_.syntax->source->text.substr(begin, end - begin).find("triton") != std::string::npos;
    const bool wasByVersion = std::exchange(isChoosingByVersion_, namesTriton);
    ++tryDepth_;
    for (const Stmt* stmt = &first; stmt;) {
      assumeEffects(scope_, *stmt->items[0], obstacle);
      run(stmt->body);
      const bool isChained = stmt->orElse.size() == 1 && stmt->orElse.front()->kind == StmtKind::If;
      if (!isChained) run(stmt->orElse);
      stmt = isChained ? stmt->orElse.front() : nullptr;
    }
    if (--tryDepth_ == 0) doubt_ = outer;
    isChoosingImports_ = wasChoosing;
    isChoosingByVersion_ = wasByVersion;
  }

  void tryStatement(const Stmt& stmt) {
    const ObstaclePointer outer = doubt_;
    const ObstaclePointer earlier = std::exchange(module_.mayRaise, nullptr);
    // A name that was bound in doubt may be missing.
    const auto asksForName = [](const Stmt* clause) {
      return !clause->items.empty() && clause->items[0]->text == "NameError";
    };
    ++tryDepth_;
    if (earlier && std::any_of(stmt.orElse.begin(), stmt.orElse.end(), asksForName)) mayRaise(earlier);
    run(stmt.body);
    const bool mayFail = module_.mayRaise != nullptr;
    for (const Stmt* clause : stmt.orElse) {
      if (clause->name == "else" || (clause->name == "except" && mayFail)) run(clause->body);
      if (clause->name == "except" && mayFail && clause->items.size() > 1)
        define(clause->items[1]->text, {.obstacle = doubt_});
    }
    if (--tryDepth_ == 0) doubt_ = outer;
    if (earlier) module_.mayRaise = earlier;
    if (stmt.orElse.back()->name == "finally") run(stmt.orElse.back()->body);
  }

  void function(const Stmt& stmt) {
    auto& function = project_.make<Definition>(module_, stmt);
    for (const Expr* parameter : stmt.items) {
      if (parameter->items[1]) function.defaults[parameter->text] = evaluate((*parameter)[1]);
    }
    decorate(stmt.name, function, {stmt.decorators.rbegin(), stmt.decorators.rend()});
  }

  /// Follows `name = triton.jit(function)`, and that inside other decorators. False for any other statement.
  bool assignsKernel(const Stmt& stmt) {
    if (stmt.kind != StmtKind::Assign || stmt.items.size() != 2 || stmt.items[1]->kind != ExprKind::Name) return false;
    std::vector<const Expr*> decorators;
    std::vector<const Expr*> options;
    const Expr* inner = stmt.items[0];
    for (; inner->kind == ExprKind::Call && inner->items.size() > 1; inner = inner->items[1]) {
      decorators.push_back(inner->items[0]);
      options.insert(options.end(), inner->items.begin() + 2, inner->items.end());
    }
    if (decorators.empty() || decorationNamed(dottedName(*decorators.back())) != Decoration::Jit) return false;
    const Definition* plain = nullptr;
    attempt(inner->range, [&](Interpreter& interpreter, const Function& scope) {
      const Value value = interpreter.evaluateIn(scope, *inner);
      if (const auto* host = value.as<HostPointer>()) plain = objectAs<Definition>(*host);
    });
    if (!plain || plain->isJit) return false;
    for (const Expr* option : options)
      assumeEffects(scope_, *option, obstacleAt(option->range, "only Python can pass this"));
    // A new one, since the plain function may still be called under its own name.
    auto& function = project_.make<Definition>(plain->module, plain->stmt);
    function.defaults = plain->defaults;
    decorate(stmt.items[1]->text, function, {decorators.rbegin(), decorators.rend()});
    return true;
  }

  /// Applies the decorators, innermost first, and gives the result that name.
  void decorate(const std::string& name, Definition& function, const std::vector<const Expr*>& decorators) {
    Binding binding{{borrow(function)}};
    bool isKernel = false;
    for (const Expr* decorator : decorators) {
      const Decoration decoration = decorationNamed(dottedName(*decorator));
      isKernel = isKernel || decoration == Decoration::Jit;
      if (decoration == Decoration::Jit && !binding.obstacle) function.isJit = true;
      const bool isFollowed = decoration == Decoration::Jit || decoration == Decoration::Transparent;
      const ObstaclePointer obstacle = obstacleAt(decorator->range, "only Python can apply this decorator");
      assumeEffects(scope_, *decorator, obstacle);
      if (isFollowed || binding.obstacle) continue;
      mayRaise(obstacle);
      assumeEscaped(binding, obstacle);
      binding = {.obstacle = obstacle};
    }
    // What stands around `jit` changes how a kernel is launched, which is then the caller's business.
    if (isKernel && &scope_ == project_.root) addKernel(name, function.isJit ? Binding{{borrow(function)}} : binding);
    define(name, std::move(binding));
  }

  void addKernel(const std::string& name, Binding kernel) {
    const auto [found, isNew] = project_.kernels.try_emplace(name, kernel);
    if (isNew) project_.kernelNames.push_back(name);
    if (!isNew) found->second = doubt_ ? Binding{.obstacle = doubt_} : std::move(kernel);
  }

  void classDefinition(const Stmt& stmt) {
    auto& type = project_.make<Scope>(project_, scope_.syntax);
    type.definition = &stmt;
    type.module = &module_;
    ClassHeading heading;
    for (const Expr* decorator : stmt.decorators) heading.decorators.push_back(dottedName(*decorator));
    for (const Expr* base : stmt.items) {
      heading.bases.push_back(base->kind == ExprKind::Call ? "" : dottedName(*base));
      if (heading.bases.back().empty()) type.base = objectAs<Scope>(evaluate(*base).value);
    }
    if (!beginClass(type, heading)) return skip(stmt, obstacleAt(stmt.range, "only Python can make this class"));
    Reader(type).run(stmt.body);
    // Python mangles a name such as `__size`, and so keeps it apart from the base's.
    const auto isPrivate = [](const auto& each) { return each.first.starts_with("__") && !each.first.ends_with("__"); };
    const bool mayClash = type.base && std::ranges::any_of(type.bindings, isPrivate);
    if (mayClash || !finishClass(type)) return skip(stmt, obstacleAt(stmt.range, "only Python can make this class"));
    if (tryDepth_ > 0) mayRaise(module_.mayRaise);
    define(stmt.name, {{borrow(type)}});
  }

  Scope& scope_;
  Scope& module_;
  Project& project_;
  int tryDepth_ = 0;
  bool isChoosingImports_ = false;
  bool isChoosingByVersion_ = false;
  /// Why the present statement may not run, if it may not.
  ObstaclePointer doubt_;
};

}  // namespace

std::shared_ptr<const syntax::Module> parseFile(SourceFile source) {
  // Python takes a lone carriage return for a newline too.
  for (size_t at = 0; at < source.text.size(); ++at) {
    if (source.text[at] == '\r' && source.text[at + 1] != '\n') source.text[at] = '\n';
  }
  return syntax::parse(std::make_shared<SourceFile>(std::move(source)));
}

Scope& readModule(Project& project, std::shared_ptr<const syntax::Module> syntax) {
  namespace fs = std::filesystem;
  const fs::path path = syntax->source->path;
  auto& module = project.make<Scope>(project, std::move(syntax));
  if (!project.root) {
    project.root = &module;
    project.builtins = &readBuiltins(project);
  }
  std::error_code error;
  project.modules[fs::weakly_canonical(fs::absolute(path, error), error)] = &module;
  const fs::path name = path.stem() == "__init__" ? path.parent_path().filename() : path.stem();
  bind(module, "__name__", {{name.string()}});
  Reader(module).run(module.syntax->body);
  return module;
}

}  // namespace despina::frontend::file
