#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace despina::syntax {

/// An f-string is FStringStart, then String tokens and fields, then FStringEnd. A field is `{`, the tokens of its
/// expression, perhaps `=`, `!` and a name, perhaps `:` with the parts of a nested f-string, and `}`.
enum class TokenKind : uint8_t {
  Name,
  Keyword,
  Integer,
  Float,
  Imaginary,
  String,
  Bytes,
  FStringStart,
  FStringEnd,
  Symbol,
  Newline,
  Indent,
  Dedent,
  End,
};

struct Token {
  TokenKind kind;
  SourceRange range;
  std::string_view text;  ///< as written; of a string, what lies between the quotes
  bool raw = false;       ///< a string whose backslashes stand for themselves
};

/// The tokens of a text, the last of them End. Throws Error.
std::vector<Token> tokenize(const SourceFile& source);

/// The characters that a String or Bytes token stands for.
std::string decodeString(const Token& token);

/// Throws the Error named "syntax".
[[noreturn]] void syntaxError(const SourceFile& source, SourceRange range, std::string message);

/// Throws the Error for source that nests deeper than kMaxNesting.
[[noreturn]] void nestingError(const SourceFile& source, SourceRange range);

}  // namespace despina::syntax
