#include "despina/error.h"

#include <algorithm>
#include <utility>

#include "support/check.h"
#include "support/format.h"

namespace despina {
namespace {

std::string show(const SourceExcerpt& where, std::string_view message) {
  if (where.line == 0) return std::string(message);
  std::string text = format("{}:{}:{}: {}", where.file, where.line, where.column, message);
  if (where.text.empty()) return text;
  std::string line = where.text;
  std::replace(line.begin(), line.end(), '\t', ' ');  // keeps the caret under its column
  return text + format("\n{}\n{}^{}", line, std::string(std::max(where.column - 1, 0), ' '),
                       std::string(std::max(where.length - 1, 0), '~'));
}

}  // namespace

std::string toString(const Diagnostic& diagnostic) {
  std::string text = show(diagnostic.where, diagnostic.message);
  for (const Diagnostic::Note& note : diagnostic.notes) text += "\n" + show(note.where, "note: " + note.message);
  return text;
}

Error::Error(Diagnostic diagnostic) : std::runtime_error(toString(diagnostic)), diagnostic_(std::move(diagnostic)) {}

Error::Error(std::string name, std::string message)
    : Error(Diagnostic{.name = std::move(name), .message = std::move(message)}) {}

void internalError(std::string_view what, const char* file, int line) {
  throw InternalError(format("internal error in Despina, not in your kernel ({}:{}): {}", file, line, what));
}

}  // namespace despina
