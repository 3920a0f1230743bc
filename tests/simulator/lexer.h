#pragma once

#include <string_view>

namespace sim {

/// Splits PTX into words (with their dots and double colons), strings and single punctuation marks.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) { take(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view take();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skipLine();

 private:
  void skipSpace();
  size_t tokenEnd() const;

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;
  int line_ = 1;
};

}  // namespace sim
