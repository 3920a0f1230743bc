#include "frontend/file_host.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

#include "frontend/interpreter.h"
#include "frontend/prelude.h"
#include "syntax/parser.h"

namespace despina::frontend {
namespace {

namespace fs = std::filesystem;
using syntax::Expr;
using syntax::ExprKind;
using syntax::Stmt;
using syntax::StmtKind;

SourceFile readFile(const std::string& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  std::ifstream stream(path, std::ios::binary);
  if (error || !stream)
    fail("unreadable-file", format("cannot read {}: {}", path, error ? error.message() : "access denied"));
  std::string text(std::min<uintmax_t>(size, syntax::kMaxSourceBytes + 1), '\0');
  stream.read(text.data(), std::ssize(text));
  return {path, std::move(text)};
}

/// The module of the language that a dotted name means, if any.
std::optional<Namespace> languageModule(std::string_view name) {
  const std::string_view root = name.substr(0, name.find('.'));
  if (root == "math" || root == "builtins") return prelude::findNamespace(name == "math" ? "python_math" : name);
  std::optional<Namespace> space =
      root == "triton" || root == "despina" ? prelude::findNamespace("package") : std::nullopt;
  for (size_t dot = name.find('.'); space && dot != std::string_view::npos; dot = name.find('.')) {
    name.remove_prefix(dot + 1);
    space = prelude::findNamespace(*space, name.substr(0, name.find('.')));
  }
  return space;
}

bool holdsHost(const Constant& constant) {
  const auto anyOf = [](const std::vector<Constant>& items) {
    return std::any_of(items.begin(), items.end(), holdsHost);
  };
  if (const auto* sequence = std::get_if<Sequence>(&constant.value)) return sequence->type || anyOf(sequence->items);
  if (const auto* mapping = std::get_if<Mapping>(&constant.value))
    return anyOf(mapping->keys) || anyOf(mapping->values);
  return std::holds_alternative<HostPointer>(constant.value);
}

/// The files that one kernel file has led to. Every Host made from them shares the ownership of all, so that files may
/// import each other.
struct Project : std::enable_shared_from_this<Project> {
  std::recursive_mutex mutex;
  std::map<std::string, std::unique_ptr<FileModule>> modules;
  int nesting = 0;  ///< of the definitions being evaluated

  std::shared_ptr<const FileModule> add(SourceFile source);
  std::shared_ptr<const FileModule> open(const fs::path& path);
};

}  // namespace

class FileModule : public Host {
 public:
  FileModule(Project& project, SourceFile source)
      : syntax(syntax::parse(std::make_shared<SourceFile>(std::move(source)))), project_(project) {
    collect(syntax->body);
  }

  const std::shared_ptr<const syntax::Module> syntax;

  std::shared_ptr<const FileModule> shared() const { return {project_.shared_from_this(), this}; }
  std::string describe() const override { return format("the file '{}'", syntax->source->path); }
  std::optional<Constant> attribute(std::string_view name) const override { return lookUp(name); }
  std::optional<Constant> lookUp(std::string_view name) const override;
  std::vector<std::string> names() const override;
  /// The value of a `def`, a `class` or an assignment.
  Constant valueOf(const Stmt& stmt) const;

 private:
  struct Binding {
    std::string_view name;
    const Stmt* stmt;
    const Expr* part;   ///< the alias of an import, or the target of an assignment
    const Stmt* guard;  ///< the `if` or `try` around it, if any
  };

  void collect(const syntax::Suite& suite, const Stmt* guard = nullptr);
  std::optional<Constant> find(std::string_view name) const;
  std::optional<Constant> valueOf(const Binding& binding) const;
  std::optional<Constant> importModule(std::string_view dottedName) const;
  std::optional<Constant> importFrom(const std::string& dottedName, std::string_view name) const;

  Project& project_;
  std::vector<Binding> bindings_;
  /// While a statement is evaluated, it sees only the bindings before it.
  mutable size_t visible_ = SIZE_MAX;
  /// Only those with no Host inside are kept, as a Host owns this module in turn.
  mutable std::map<const Binding*, Constant> plainValues_;
};

namespace {

/// A function or a class of a file.
class Definition : public Host {
 public:
  Definition(std::shared_ptr<const FileModule> module, const Stmt& stmt) : module_(std::move(module)), stmt_(stmt) {}

  const void* identity() const override { return &stmt_; }
  std::string describe() const override { return format("{} '{}'", isClass() ? "class" : "function", stmt_.name); }
  std::optional<Constant> lookUp(std::string_view name) const override { return module_->lookUp(name); }
  std::vector<std::string> names() const override { return module_->names(); }
  std::optional<Constant> defaultOf(std::string_view field) const override { return attribute(field); }

  std::optional<Constant> attribute(std::string_view name) const override {
    const Stmt* member = isClass() ? memberOf(stmt_, name) : nullptr;
    return member ? std::optional(module_->valueOf(*member)) : std::nullopt;
  }

  std::optional<std::vector<std::string>> fields() const override {
    return isClass() ? std::optional(fieldsOf(stmt_)) : std::nullopt;
  }

  std::optional<FunctionSource> source() const override {
    if (isClass()) return std::nullopt;
    const SourceFile& file = *module_->syntax->source;
    const size_t begin = file.text.rfind('\n', stmt_.range.begin) + 1;  // npos wraps to 0
    const Stmt* last = &stmt_;
    while (!last->body.empty()) last = last->orElse.empty() ? last->body.back() : last->orElse.back();
    const size_t end = std::min(file.text.find('\n', last->range.end), file.text.size());
    return FunctionSource{file.path, file.text.substr(begin, end - begin), file.excerpt(stmt_.range).line,
                          hasDecorator(stmt_, "jit"), bindingOf(stmt_)};
  }

 private:
  bool isClass() const { return stmt_.kind == StmtKind::Class; }

  std::shared_ptr<const FileModule> module_;
  const Stmt& stmt_;
};

std::shared_ptr<const FileModule> Project::add(SourceFile source) {
  // Python takes a lone carriage return for a newline too.
  for (size_t at = 0; at < source.text.size(); ++at) {
    if (source.text[at] == '\r' && source.text[at + 1] != '\n') source.text[at] = '\n';
  }
  std::unique_ptr<FileModule>& module = modules[source.path];
  module = std::make_unique<FileModule>(*this, std::move(source));
  return module->shared();
}

std::shared_ptr<const FileModule> Project::open(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return nullptr;
  const auto found = modules.find(path.lexically_normal().string());
  return found != modules.end() && found->second ? found->second->shared()
                                                 : add(readFile(path.lexically_normal().string()));
}

/// Gives a variable another value for a scope.
template <typename T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace

void FileModule::collect(const syntax::Suite& suite, const Stmt* guard) {
  for (const Stmt* stmt : suite) {
    const auto bind = [&](std::string_view name, const Expr* part) { bindings_.push_back({name, stmt, part, guard}); };
    if (stmt->kind == StmtKind::Function || stmt->kind == StmtKind::Class) {
      bind(stmt->name, nullptr);
    } else if (stmt->kind == StmtKind::Import || stmt->kind == StmtKind::ImportFrom) {
      for (const Expr* alias : stmt->items) {
        const std::string_view written = alias->text;
        bind(alias->items[0] ? (*alias)[0].text : written.substr(0, written.find('.')), alias);
      }
    } else if (stmt->kind == StmtKind::Assign || stmt->kind == StmtKind::Augmented ||
               stmt->kind == StmtKind::Annotated) {
      for (const Expr* target :
           std::span(stmt->items).subspan(1, stmt->kind == StmtKind::Annotated ? 1 : std::dynamic_extent)) {
        if (target->kind == ExprKind::Name && stmt->items[0]) bind(target->text, target);
        if (target->kind != ExprKind::Tuple) continue;
        for (const Expr* part : target->items) bind(part->text, target);
      }
    } else if (stmt->kind == StmtKind::Try) {
      collect(stmt->body, guard);  // the handlers are for when an import fails, and the language's do not
    } else {
      for (const Stmt* link = stmt; link;) {  // a loop, since a chain of `elif` can be of any length
        collect(link->body, stmt);
        const bool chained = link->orElse.size() == 1 && link->orElse.front()->kind == StmtKind::If;
        if (!chained) collect(link->orElse, stmt);
        link = chained ? link->orElse.front() : nullptr;
      }
    }
  }
}

std::vector<std::string> FileModule::names() const {
  std::vector<std::string> names;
  names.reserve(bindings_.size());
  for (const Binding& binding : bindings_) names.emplace_back(binding.name);
  return names;
}

std::optional<Constant> FileModule::lookUp(std::string_view name) const {
  const std::scoped_lock lock(project_.mutex);
  constexpr int kMostNested = 64;
  const Override nesting(project_.nesting, project_.nesting + 1);
  if (project_.nesting > kMostNested) {
    fail("depth-limit", format("`{}` is defined through more than the limit of {} other names", name, kMostNested));
  }
  return find(name);
}

std::optional<Constant> FileModule::find(std::string_view name) const {
  for (size_t i = std::min(visible_, bindings_.size()); i-- > 0;) {
    const Binding& binding = bindings_[i];
    if (binding.name == "*") {
      const Override earlier(visible_, i);
      if (std::optional<Constant> found = importFrom(binding.stmt->name, name)) return found;
    }
    if (binding.name != name) continue;
    const bool isMain = binding.guard && syntax->text(binding.guard->range).find("__main__") != std::string_view::npos;
    if (isMain) continue;
    if (binding.guard) {
      fail("unknown-value",
           format("the value of `{}` depends on running line {} of the file", name,
                  syntax->source->excerpt(binding.guard->range).line),
           "a kernel file is read without being run; define it at the top level, or pass it as a `tl.constexpr`");
    }
    if (const auto cached = plainValues_.find(&binding); cached != plainValues_.end()) return cached->second;
    const Override earlier(visible_, i);
    std::optional<Constant> value = valueOf(binding);
    if (value && !holdsHost(*value)) plainValues_[&binding] = *value;
    return value;
  }
  return std::nullopt;
}

Constant FileModule::valueOf(const Stmt& stmt) const {
  if (stmt.kind == StmtKind::Function || stmt.kind == StmtKind::Class)
    return {std::make_shared<const Definition>(shared(), stmt)};
  const Expr combined{
      .kind = ExprKind::Binary, .op = stmt.op, .range = stmt.range, .items = {stmt.items[1], stmt.items[0]}};
  const Expr& expr = stmt.kind == StmtKind::Augmented ? combined : *stmt.items[0];
  std::optional<Constant> value = evaluateConstant({.module = syntax, .host = shared()}, expr);
  if (!value) throw Error({"not-constant", "a kernel cannot use this value", syntax->source->excerpt(expr.range)});
  return std::move(*value);
}

std::optional<Constant> FileModule::valueOf(const Binding& binding) const {
  const Stmt& stmt = *binding.stmt;
  if (stmt.kind == StmtKind::Import || stmt.kind == StmtKind::ImportFrom) {
    const bool whole = stmt.kind == StmtKind::Import;
    const std::string_view module = !whole ? stmt.name : binding.part->items[0] ? binding.part->text : binding.name;
    if (auto found = whole ? importModule(module) : importFrom(stmt.name, binding.part->text)) return found;
    fail("unknown-value", format("a kernel file cannot use `{}`, which it imports from outside", binding.name),
         "only the language, `math` and files beside this one can be imported without running Python");
  }
  Constant value = valueOf(stmt);
  if (!binding.part || binding.part->kind != ExprKind::Tuple) return value;
  const std::vector<const Expr*>& parts = binding.part->items;
  const auto* sequence = std::get_if<Sequence>(&value.value);
  if (!sequence || sequence->items.size() != parts.size()) {
    throw Error(
        {"wrong-count", "the value cannot be unpacked into these names", syntax->source->excerpt(binding.part->range)});
  }
  return sequence
      ->items[std::find_if(parts.begin(), parts.end(), [&](const Expr* part) { return part->text == binding.name; }) -
              parts.begin()];
}

std::optional<Constant> FileModule::importModule(std::string_view dottedName) const {
  if (const std::optional<Namespace> space = languageModule(dottedName))
    return Constant{Builtin{std::string(space->name)}};
  fs::path folder = fs::path(syntax->source->path).parent_path();
  const size_t dots = std::min(dottedName.find_first_not_of('.'), dottedName.size());
  for (size_t up = 1; up < dots; ++up) folder /= "..";
  std::string relative(dottedName.substr(dots));
  std::replace(relative.begin(), relative.end(), '.', '/');
  for (const fs::path& path : {folder / (relative + ".py"), folder / relative / "__init__.py"}) {
    if (HostPointer module = project_.open(path)) return Constant{std::move(module)};
  }
  return std::nullopt;
}

std::optional<Constant> FileModule::importFrom(const std::string& dottedName, std::string_view name) const {
  if (const std::optional<Namespace> space = languageModule(dottedName)) {
    if (const prelude::Entry* entry = prelude::find(space->name, name)) return Constant{Builtin{entry->qualifiedName}};
  } else if (const std::optional<Constant> module = importModule(dottedName)) {
    if (std::optional<Constant> found = std::get<HostPointer>(module->value)->attribute(name)) return found;
  }
  return importModule(format("{}{}{}", dottedName, dottedName.ends_with('.') ? "" : ".", name));
}

KernelFile::KernelFile(SourceFile source) : module_(std::make_shared<Project>()->add(std::move(source))) {}

KernelFile KernelFile::open(const std::string& path) { return KernelFile(readFile(path)); }

std::vector<std::string> KernelFile::kernelNames() const {
  std::vector<std::string> names;
  for (const Stmt* stmt : module_->syntax->body) {
    if (stmt->kind == StmtKind::Function && hasDecorator(*stmt, "jit")) names.push_back(stmt->name);
  }
  return names;
}

HostPointer KernelFile::kernel(std::string_view name) const {
  const syntax::Suite& body = module_->syntax->body;
  const auto found = std::find_if(body.rbegin(), body.rend(), [&](const Stmt* stmt) {
    return stmt->kind == StmtKind::Function && stmt->name == name && hasDecorator(*stmt, "jit");
  });
  if (found != body.rend()) return std::make_shared<const Definition>(module_, **found);
  const std::vector<std::string> names = kernelNames();
  fail("unknown-kernel", format("{} has no kernel `{}`", module_->syntax->source->path, name),
       names.empty() ? "a kernel is a function marked `@triton.jit`" : "its kernels are: " + join(names, ", "));
}

}  // namespace despina::frontend
