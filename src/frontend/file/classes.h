#pragma once

#include "frontend/file/objects.h"

// The decorators and the kinds of class whose meaning is known without Python.

namespace despina::frontend::file {

enum class Decoration : uint8_t { Unknown, Jit, Transparent, Aggregate, Dataclass };

/// From a dotted name with its imports resolved.
Decoration decorationNamed(std::string_view dottedName);

/// Dotted names likewise. A base that the files define themselves has none.
struct ClassHeading {
  std::vector<std::string> decorators;
  std::vector<std::string> bases;
};

/// Before and after the body of a class is read. Each is false if only Python can make the class.
bool beginClass(Scope& type, const ClassHeading& heading);
bool finishClass(Scope& type);

}  // namespace despina::frontend::file
