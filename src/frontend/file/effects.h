#pragma once

#include "frontend/file/objects.h"

// What the statements that are not followed may do. Each function takes away the value of every name that they may
// assign and of every object that they may change, through the functions that they may call too.

namespace despina::frontend::file {

void assumeEffects(Scope& scope, const syntax::Stmt& stmt, const ObstaclePointer& obstacle);
void assumeEffects(Scope& scope, const syntax::Expr& expr, const ObstaclePointer& obstacle);
/// Anything may become of the value.
void assumeEscaped(const Binding& binding, const ObstaclePointer& obstacle);

/// Any name of the scope may have been assigned, but for its imports of the language.
void assumeAnyAssigned(Scope& scope, const ObstaclePointer& obstacle);

/// Gives a name its meaning, subject to what the functions that have escaped may yet do.
void bind(Scope& scope, std::string_view name, Binding binding);

}  // namespace despina::frontend::file
