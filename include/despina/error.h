#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "despina/export.h"

namespace despina {

/// A place in a kernel's source, with the text needed to show it. Lines and columns count from 1; line 0 is nowhere.
struct SourceExcerpt {
  std::string file;
  int line = 0;
  int column = 0;
  int length = 0;
  std::string text;  ///< the whole line
};

/// A mistake in a kernel or a launch, in its author's terms.
struct Diagnostic {
  struct Note {
    std::string message;
    SourceExcerpt where;
  };

  std::string name;  ///< stable and kebab-case, such as "undefined-name"
  std::string message;
  SourceExcerpt where;
  std::vector<Note> notes;  ///< hints, and the calls that led here
};

/// `file:line:column: message`, the source line and a caret, then the notes.
DESPINA_API std::string toString(const Diagnostic& diagnostic);

/// The user's mistake.
class DESPINA_API Error : public std::runtime_error {
 public:
  explicit Error(Diagnostic diagnostic);
  Error(std::string name, std::string message);

  const Diagnostic& diagnostic() const { return diagnostic_; }

 private:
  Diagnostic diagnostic_;
};

/// Despina's own bug: a broken invariant.
class DESPINA_API InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace despina
