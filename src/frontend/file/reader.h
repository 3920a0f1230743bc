#pragma once

#include "frontend/file/objects.h"

namespace despina::frontend::file {

/// Throws Error at a mistake in the syntax.
std::shared_ptr<const syntax::Module> parseFile(SourceFile source);

/// Follows the statements of a file. It throws Error only past a limit: any other failure is kept with the names that
/// it affects, for a kernel that asks for one.
Scope& readModule(Project& project, std::shared_ptr<const syntax::Module> syntax);

}  // namespace despina::frontend::file
