#pragma once

#include "frontend/file/objects.h"

// The little of Python's library that the reader follows: what files use to tell Triton's version.

namespace despina::frontend::file {

/// Python's builtins that the language has no need of.
Scope& readBuiltins(Project& project);
/// The package `packaging`, with its module `version` alone.
Scope& readPackaging(Project& project);

/// Host::apply, for the methods of strings.
std::optional<Host::Answer> applyToText(std::string_view operation, const std::vector<Constant>& operands);

}  // namespace despina::frontend::file
