#pragma once

#include <string_view>
#include <vector>

#include "syntax/ast.h"

// Which variables a piece of text assigns and reads, whatever branches it takes.

namespace despina::frontend {

/// Sorted, and each once.
using Names = std::vector<std::string_view>;

bool isAmong(const Names& names, std::string_view name);

/// The names that a statement may assign, or of which it may assign a part.
Names assignedNames(const syntax::Stmt& stmt);

/// The names that a function reads anywhere but inside a `for` that has that name as its variable.
Names namesReadOutsideTheirLoops(const syntax::Stmt& function);

}  // namespace despina::frontend
