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

/// The targets of the `:=` in an expression.
Names namesAssignedIn(const syntax::Expr& expr);

/// Whether a variable is a parameter or a loop's, or may by the time of this use have been assigned from a variable, to
/// one, or together with one.
bool mayHaveAlias(const syntax::Stmt& function, const syntax::Expr& variable);

/// The names that a function reads anywhere but inside a `for` that has that name as its variable.
Names namesReadOutsideTheirLoops(const syntax::Stmt& function);

}  // namespace despina::frontend
