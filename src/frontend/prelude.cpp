#include "frontend/prelude.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <unordered_map>

#include "frontend/intrinsics/intrinsics.h"
#include "syntax/parser.h"

namespace despina::frontend::prelude {
namespace {

using namespace std::string_view_literals;

constexpr std::array kFiles = {
#include "prelude_files.inc"
};

/// A file with one of these names is that module; all others are parts of "language".
constexpr std::array kNamespaces = {"language"sv, "builtins"sv,    "libdevice"sv,   "cuda"sv,
                                    "hip"sv,      "target_info"sv, "python_math"sv, "package"sv,
                                    "extra"sv,    "ptx"sv,         "standard"sv};

struct Submodule {
  std::string_view parent;
  std::string_view name;
  std::string_view space;
};

constexpr std::array<Submodule, 16> kSubmodules = {{
    {"package", "language", "language"},
    {"language", "core", "language"},
    {"language", "math", "language"},
    {"language", "random", "language"},
    {"language", "standard", "standard"},
    {"language", "target_info", "target_info"},
    {"language", "extra", "extra"},
    {"extra", "libdevice", "libdevice"},
    {"extra", "cuda", "cuda"},
    {"extra", "cpu", "cuda"},
    {"extra", "hip", "hip"},
    {"cuda", "libdevice", "libdevice"},
    {"cuda", "gdc", "cuda"},
    {"cuda", "utils", "cuda"},
    {"hip", "libdevice", "libdevice"},
    {"hip", "utils", "hip"},
}};

bool isNameCharacter(char c) { return std::isalnum(c) != 0 || c == '_'; }

/// The name that a line at the left margin defines, if any.
std::string_view definedName(std::string_view line) {
  if (line.starts_with("def ") || line.starts_with("class ")) {
    line.remove_prefix(line.find(' ') + 1);
    return line.substr(0, line.find_first_of("(:"));
  }
  const size_t length = std::find_if_not(line.begin(), line.end(), isNameCharacter) - line.begin();
  return line.substr(length).starts_with(" = ") ? line.substr(0, length) : "";
}

/// Finds the entries by their first lines alone, which is far quicker than parsing.
struct Index {
  std::deque<Entry> entries;
  std::unordered_map<std::string_view, const Entry*> byName;

  Index() {
    for (const File& file : kFiles) scan(file);
  }

  void scan(const File& file) {
    const std::string_view space = findNamespace(file.name) ? file.name : "language";
    Entry* open = nullptr;
    int number = 1;
    for (std::string_view rest = file.text; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(line.size());
      if (const std::string_view name = definedName(line); !name.empty()) {
        open = &entries.emplace_back();
        open->file = &file;
        open->space = space;
        open->name = name;
        open->qualifiedName = std::string(space).append(".").append(name);
        open->text = line;
        open->firstLine = number;
        byName[open->qualifiedName] = open;
      } else if (open) {
        open->text = {open->text.data(), open->text.size() + line.size()};
      }
    }
  }
};

const Index& index() {
  static const Index& instance = *new Index;  // never destroyed, since compiling threads may outlive `main`
  return instance;
}

/// Takes the indentation of its later lines off a docstring.
std::string dedent(std::string text) {
  for (size_t at = text.find("\n    "); at != std::string::npos; at = text.find("\n    ", at + 1))
    text.erase(at + 1, 4);
  text.erase(text.find_last_not_of("\n ") + 1);
  return text;
}

/// The string that starts the body of a definition, or that follows an assignment.
std::string documentationOf(const Entry& entry) {
  const bool assigns = entry.statement().kind == syntax::StmtKind::Assign;
  const syntax::Stmt& holder = assigns ? *entry.function().module->body.back() : *entry.statement().body.front();
  const bool documented =
      holder.kind == syntax::StmtKind::Expression && holder.items[0]->kind == syntax::ExprKind::String;
  return documented ? dedent(holder.items[0]->text) : "";
}

Declaration declare(const Entry& entry) {
  const Function& function = entry.function();
  Declaration declaration{std::string(entry.space), std::string(entry.name), std::string(entry.file->name)};
  declaration.documentation = documentationOf(entry);
  declaration.isFunction = function.definition != nullptr;
  if (function.definition) {
    declaration.parameters = join(function.parameters(), ", ", [&](const syntax::Expr* parameter) {
      return std::string(function.module->text(parameter->range));
    });
  }
  return declaration;
}

}  // namespace

const Function& Entry::function() const {
  std::call_once(parsed_, [this] {
    const SourceFile source{format("<despina>/{}.py", file->name), std::string(text), firstLine};
    function_.module = syntax::parse(std::make_shared<SourceFile>(source));
    function_.entry = this;
    const syntax::Stmt* first = function_.module->body.front();
    if (first->kind == syntax::StmtKind::Function) function_.definition = first;
    intrinsic_ = findIntrinsic(space, name);
  });
  return function_;
}

Intrinsic Entry::intrinsic() const {
  function();
  return intrinsic_;
}

std::string Entry::displayName() const {
  if (space == "builtins") return std::string(name);
  return space == "language" ? format("tl.{}", name.substr(name.starts_with('_') ? 1 : 0)) : qualifiedName;
}

const Entry* find(std::string_view qualifiedName) {
  const auto found = index().byName.find(qualifiedName);
  return found == index().byName.end() ? nullptr : found->second;
}

const Entry* find(std::string_view space, std::string_view name) {
  return find(std::string(space).append(".").append(name));
}

const Entry* findPublic(std::string_view space, std::string_view name) {
  if (space != "standard") return name.starts_with('_') && name != "__version__" ? nullptr : find(space, name);
  const Entry* own = find(space, name);
  return own ? own : findPublic("language", name);
}

std::vector<std::string> namesIn(std::string_view space) {
  std::vector<std::string> names;
  for (const Entry& entry : index().entries) {
    if (entry.space == space) names.emplace_back(entry.name);
  }
  return names;
}

std::optional<Namespace> findNamespace(std::string_view name) {
  const auto* found = std::find(kNamespaces.begin(), kNamespaces.end(), name);
  return found == kNamespaces.end() ? std::nullopt : std::optional(Namespace{*found});
}

std::optional<Namespace> findNamespace(Namespace parent, std::string_view name) {
  for (const Submodule& submodule : kSubmodules) {
    if (submodule.parent == parent.name && submodule.name == name) return Namespace{submodule.space};
  }
  return std::nullopt;
}

}  // namespace despina::frontend::prelude

namespace despina {

const std::vector<Declaration>& declarations() {
  static const std::vector<Declaration> all = [] {
    std::vector<Declaration> found;
    for (const frontend::prelude::Entry& entry : frontend::prelude::index().entries) {
      if (!entry.name.starts_with('_')) found.push_back(frontend::prelude::declare(entry));
    }
    return found;
  }();
  return all;
}

}  // namespace despina
