#include "frontend/file/imports.h"

#include <algorithm>
#include <fstream>

#include "frontend/file/effects.h"
#include "frontend/file/library.h"
#include "frontend/file/reader.h"
#include "frontend/prelude.h"
#include "syntax/parser.h"

namespace despina::frontend::file {
namespace {

namespace fs = std::filesystem;

Binding builtinBinding(std::string_view qualifiedName, std::string imported) {
  return {.value = {Builtin{std::string(qualifiedName)}}, .imported = std::move(imported)};
}

class Importer {
 public:
  Importer(Scope& importer, ObstaclePointer obstacle)
      : project_(importer.project), importer_(importer), obstacle_(std::move(obstacle)) {}

  /// The module that a dotted name starts with: the package of a relative name, or else its first word.
  Binding first(std::string_view& dotted) {
    if (const size_t dots = std::min(dotted.find_first_not_of('.'), dotted.size()); dots > 0) {
      fs::path folder = fs::path(importer_.syntax->source->path).parent_path();
      for (size_t up = 1; up < dots; ++up) folder /= "..";
      dotted.remove_prefix(dots);
      return package(folder);
    }
    const std::string word(takeWord(dotted));
    if (word == "triton" || word == "despina") return builtinBinding("package", word);
    if (word == "math" || word == "builtins") return builtinBinding(word == "math" ? "python_math" : word, word);
    if (std::optional<Binding> beside = inFolder(project_.folder, word)) return std::move(*beside);
    if (std::optional<Binding> around = packageAround(word)) return std::move(*around);
    if (word != "packaging") return outside(word);
    if (!project_.packaging) project_.packaging = &readPackaging(project_);
    return {{borrow(*project_.packaging)}};
  }

  /// Goes down the rest of the name.
  Binding descend(Binding module, std::string_view dotted) {
    while (!dotted.empty()) module = inside(module, takeWord(dotted), false);
    return module;
  }

  /// A module's submodule, or with `mayBeAttribute` first of all its attribute.
  Binding inside(const Binding& module, std::string_view name, bool mayBeAttribute) {
    const std::string dotted = format("{}.{}", module.imported, name);
    if (module.obstacle) return module.imported.empty() ? module : outside(dotted);
    if (const auto* builtin = std::get_if<Builtin>(&module.value.value)) {
      if (const auto inner = prelude::findNamespace({builtin->name}, name)) return builtinBinding(inner->name, dotted);
      const prelude::Entry* entry = mayBeAttribute ? prelude::findPublic(builtin->name, name) : nullptr;
      return entry ? builtinBinding(entry->qualifiedName, dotted) : outside(dotted);
    }
    Scope& scope = *objectAs<Scope>(module.value);
    if (const Binding* member = mayBeAttribute || scope.isOfTheLibrary ? scope.member(name) : nullptr)
      return {member->value, member->obstacle, member->imported};
    const fs::path path = scope.syntax->source->path;
    const auto submodule = path.filename() == "__init__.py" ? inFolder(path.parent_path(), name) : std::nullopt;
    if (submodule) bind(scope, name, {.value = submodule->value, .obstacle = submodule->obstacle, .isSubmodule = true});
    if (submodule) return *submodule;
    mayRaise = obstacle_;
    return {.obstacle = scope.opened ? scope.opened : obstacle_};
  }

  ObstaclePointer mayRaise;

 private:
  static std::string_view takeWord(std::string_view& dotted) {
    const std::string_view word = dotted.substr(0, dotted.find('.'));
    dotted.remove_prefix(std::min(word.size() + 1, dotted.size()));
    return word;
  }

  Binding outside(std::string dotted) const { return {.obstacle = obstacle_, .imported = std::move(dotted)}; }

  std::optional<Binding> inFolder(const fs::path& folder, std::string_view name) {
    std::error_code error;
    const fs::path file = folder / format("{}.py", name);
    if (fs::is_regular_file(folder / name / "__init__.py", error)) return package(folder / name);
    if (fs::is_regular_file(file, error)) return load(file);
    return fs::is_directory(folder / name, error) ? std::optional(package(folder / name)) : std::nullopt;
  }

  /// A library's files name each other from its top, as in `from library.ops.utils import helper`.
  std::optional<Binding> packageAround(std::string_view name) {
    std::error_code error;
    fs::path folder = fs::weakly_canonical(fs::absolute(project_.folder / ".", error), error);
    for (; folder.has_relative_path(); folder = folder.parent_path()) {
      if (folder.filename() == name && fs::is_regular_file(folder / "__init__.py", error)) return package(folder);
    }
    return std::nullopt;
  }

  Binding package(const fs::path& folder) { return load(folder / "__init__.py"); }

  /// A package needs no `__init__.py`.
  Binding load(const fs::path& path) {
    constexpr int kMostNested = 64;
    std::error_code error;
    const auto known = project_.modules.find(fs::weakly_canonical(fs::absolute(path, error), error));
    Scope* module = known == project_.modules.end() ? nullptr : known->second;
    if (!module && project_.importDepth == kMostNested) {
      fail("depth-limit", format("files import each other deeper than the limit of {}", kMostNested));
    }
    if (!module) {
      const std::string name = path.lexically_normal().string();
      std::shared_ptr<const syntax::Module> syntax;
      try {
        syntax = parseFile(fs::exists(path, error) ? readFile(name) : SourceFile{name, ""});
      } catch (const Error& failure) {
        mayRaise = std::make_shared<Obstacle>(Obstacle{obstacle_->source, obstacle_->range, failure.what()});
        return {.obstacle = mayRaise};
      }
      ++project_.importDepth;
      module = &readModule(project_, std::move(syntax));
      --project_.importDepth;
    }
    if (module->mayRaise) mayRaise = module->mayRaise;
    return {{borrow(*module)}};
  }

  Project& project_;
  Scope& importer_;
  ObstaclePointer obstacle_;
};

}  // namespace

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

Import resolveImport(Scope& importer, const syntax::Stmt& stmt, const syntax::Expr& alias,
                     const ObstaclePointer& obstacle) {
  const bool isFrom = stmt.kind == syntax::StmtKind::ImportFrom;
  Importer finder(importer, obstacle);
  std::string_view rest = isFrom ? stmt.name : alias.text;
  const Binding top = finder.first(rest);
  Binding found = finder.descend(top, rest);
  if (isFrom && alias.text != "*") found = finder.inside(found, alias.text, true);
  const ObstaclePointer mayRaise = found.obstacle ? found.obstacle : finder.mayRaise;
  if (alias.items[0]) return {alias[0].text, std::move(found), mayRaise};
  return {alias.text.substr(0, alias.text.find('.')), isFrom ? found : top, mayRaise};
}

std::optional<std::vector<std::pair<std::string, Binding>>> exportsOf(const Binding& module) {
  std::vector<std::pair<std::string, Binding>> exports;
  if (module.obstacle) return module.imported == "typing" ? std::optional(exports) : std::nullopt;
  if (const auto* builtin = std::get_if<Builtin>(&module.value.value)) {
    for (const std::string& name : prelude::namesIn(builtin->name)) {
      if (name.starts_with('_')) continue;
      exports.emplace_back(
          name, builtinBinding(format("{}.{}", builtin->name, name), format("{}.{}", module.imported, name)));
    }
    return exports;
  }
  const Scope& scope = *objectAs<Scope>(module.value);
  if (scope.opened || scope.isOfTheLibrary) return std::nullopt;
  const Binding* listed = scope.member("__all__");
  if (!listed) {
    std::copy_if(scope.bindings.begin(), scope.bindings.end(), std::back_inserter(exports),
                 [](const auto& pair) { return !pair.first.starts_with('_'); });
    return exports;
  }
  const auto* names = std::get_if<Sequence>(&listed->value.value);
  const auto* storage = objectAs<Storage>(listed->value.origin);
  if (!names || (storage && storage->escaped)) return std::nullopt;
  for (const Constant& item : names->items) {
    const auto* name = std::get_if<std::string>(&item.value);
    if (!name || !scope.member(*name)) return std::nullopt;
    exports.emplace_back(*name, *scope.member(*name));
  }
  return exports;
}

}  // namespace despina::frontend::file
