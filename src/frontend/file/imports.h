#pragma once

#include "frontend/file/objects.h"

namespace despina::frontend::file {

/// Throws Error if the file cannot be read.
SourceFile readFile(const std::string& path);

/// What one name of an import statement binds.
struct Import {
  std::string name;  ///< for "*", the binding is that of the module
  Binding binding;
  /// Null if the import is sure to succeed.
  ObstaclePointer mayRaise;
};

/// Reads the files that it needs. What is neither the language's nor in one of those gets `obstacle`.
Import resolveImport(Scope& importer, const syntax::Stmt& stmt, const syntax::Expr& alias,
                     const ObstaclePointer& obstacle);

/// What `from module import *` binds; nothing if that is not known.
std::optional<std::vector<std::pair<std::string, Binding>>> exportsOf(const Binding& module);

}  // namespace despina::frontend::file
