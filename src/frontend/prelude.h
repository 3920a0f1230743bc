#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/function.h"

// Every name of the language is declared once, in the Python files of prelude/, which are embedded in the library. A
// function there with nothing but a docstring is an intrinsic, implemented in intrinsics/. The rest are written in the
// language and inlined like a user's helpers, except that their variables keep compile-time numbers as they are.

namespace despina::frontend {

class Call;
using Intrinsic = Value (*)(Call&);

namespace prelude {

struct File {
  std::string_view name;  ///< without ".py"
  std::string_view text;
};

/// A top-level `def`, `class` or assignment. It is parsed when first used, once for the whole process.
class Entry {
 public:
  const File* file = nullptr;
  std::string_view space;
  std::string_view name;
  std::string qualifiedName;
  std::string_view text;
  int firstLine = 1;

  const syntax::Stmt& statement() const { return *function().module->body.front(); }
  /// The function itself, or else the scope in which to evaluate the statement's parts.
  const Function& function() const;
  /// Null unless it is one.
  Intrinsic intrinsic() const;
  /// As a kernel would write it: "tl.load", "min".
  std::string displayName() const;

 private:
  mutable std::once_flag parsed_;
  mutable Function function_;
  mutable Intrinsic intrinsic_ = nullptr;
};

/// Null if there is none.
const Entry* find(std::string_view qualifiedName);
const Entry* find(std::string_view space, std::string_view name);
/// What a kernel's author can reach by that name, which leaves out the prelude's own helpers.
const Entry* findPublic(std::string_view space, std::string_view name);
std::vector<std::string> namesIn(std::string_view space);

std::optional<Namespace> findNamespace(std::string_view name);
/// The module inside a module, such as `extra` in `language`.
std::optional<Namespace> findNamespace(Namespace parent, std::string_view name);

}  // namespace prelude
}  // namespace despina::frontend
