#include "lexer.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "fault.h"

namespace sim {
namespace {

bool isWordCharacter(char c) { return std::isalnum(c) != 0 || c == '_' || c == '$' || c == '%' || c == '.'; }

}  // namespace

void Lexer::skipSpace() {
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/"), rest.size() - 2) + 2;
    } else if (std::isspace(rest[0]) == 0) {
      return;
    }
    line_ += static_cast<int>(std::count(rest.begin(), rest.begin() + length, '\n'));
    position_ += length;
  }
}

size_t Lexer::tokenEnd() const {
  if (position_ == text_.size()) return position_;
  if (text_[position_] == '"') return std::min(text_.find('"', position_ + 1), text_.size() - 1) + 1;
  size_t end = position_;
  while (end < text_.size()) {
    if (isWordCharacter(text_[end])) {
      ++end;
    } else if (text_.substr(end).starts_with("::")) {
      end += 2;
    } else {
      break;
    }
  }
  return std::max(end, position_ + 1);
}

std::string_view Lexer::take() {
  const std::string_view taken = token_;
  skipSpace();
  token_ = text_.substr(position_, tokenEnd() - position_);
  position_ += token_.size();
  return taken;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  take();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail("expected '%s', not '%s'", std::string(token).c_str(), std::string(token_).c_str());
}

void Lexer::skipLine() {
  position_ = std::min(text_.find('\n', position_), text_.size());
  take();
}

}  // namespace sim
