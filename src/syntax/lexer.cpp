#include "syntax/lexer.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "support/format.h"
#include "syntax/parser.h"

namespace despina::syntax {
namespace {

constexpr std::array<std::string_view, 35> kKeywords = {  // sorted
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};

constexpr std::array<std::string_view, 24> kLongSymbols = {  // longest first
    "**=", "//=", ">>=", "<<=", "...", "**", "//", ">>", "<<", "<=", ">=", "==",
    "!=",  "->",  ":=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "@="};

constexpr std::string_view kSymbols = "+-*/%@&|^~<>()[]{},:.;=!";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr int kTabStop = 8;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLineBreak(char c) { return c == '\n' || c == '\r'; }
bool isQuote(char c) { return c == '"' || c == '\''; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
bool startsName(char c) { return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || (c & 0x80) != 0; }

int digitValue(char c) {
  if (isDigit(c)) return c - '0';
  return lower(c) >= 'a' && lower(c) <= 'f' ? lower(c) - 'a' + 10 : 99;
}

/// The lower-case form of a word that may stand before a quote, or nothing.
std::string stringPrefix(std::string_view word) {
  if (word.size() > 2) return {};
  std::string prefix(word);
  std::transform(prefix.begin(), prefix.end(), prefix.begin(), lower);
  for (std::string_view known : {"r", "u", "b", "f", "br", "rb", "fr", "rf"}) {
    if (prefix == known) return prefix;
  }
  return {};
}

void appendUtf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> kLeading = {0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeading[trailing] | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

/// Decodes the escape that follows a backslash, and takes it off `rest`. An unknown one stands for itself.
void appendEscape(std::string& text, std::string_view& rest) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  const char letter = rest.front();
  if (isLineBreak(letter)) return rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  if (const size_t index = kLetters.find(letter); index != std::string_view::npos) {
    text += kMeanings[index];
    return rest.remove_prefix(1);
  }
  const bool octal = digitValue(letter) < 8;
  const size_t most = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (most == 0) {
    text += '\\';
    return;
  }
  if (!octal) rest.remove_prefix(1);
  const int base = octal ? 8 : 16;
  uint32_t code = 0;
  for (size_t i = 0; i < most && !rest.empty() && digitValue(rest.front()) < base; ++i) {
    code = code * base + digitValue(rest.front());
    rest.remove_prefix(1);
  }
  appendUtf8(text, std::min<uint32_t>(code, 0x10FFFF));
}

class Lexer {
 public:
  explicit Lexer(const SourceFile& source) : source_(source), text_(source.text) {}

  std::vector<Token> run() {
    tokens_.reserve(text_.size() / 4);
    if (text_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
    while (startLine()) scanLine();
    for (size_t level = 1; level < indents_.size(); ++level) add(TokenKind::Dedent, at_);
    add(TokenKind::End, at_);
    return std::move(tokens_);
  }

 private:
  struct Quoting {
    std::string_view quote;
    bool raw;
    uint32_t begin;
  };

  bool done() const { return at_ >= text_.size(); }
  char peek(size_t ahead = 0) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }
  bool sees(std::string_view what) const { return text_.substr(at_).starts_with(what); }
  void skipLineBreak() { at_ += sees("\r\n") ? 2 : 1; }

  void add(TokenKind kind, uint32_t begin, bool raw = false) {
    tokens_.push_back({kind, {begin, at_}, text_.substr(begin, at_ - begin), raw});
  }

  [[noreturn]] void fail(uint32_t begin, std::string message) const {
    syntaxError(source_, {begin, begin + 1}, std::move(message));
  }

  /// Skips spaces, a comment, and line breaks that are escaped or inside brackets.
  void skipBlanks() {
    while (!done()) {
      const char c = peek();
      if (c == ' ' || c == '\t' || c == '\f' || (isLineBreak(c) && !brackets_.empty())) {
        ++at_;
      } else if (c == '#') {
        while (!done() && !isLineBreak(peek())) ++at_;
      } else if (c == '\\' && isLineBreak(peek(1))) {
        ++at_;
        skipLineBreak();
      } else {
        return;
      }
    }
  }

  /// Moves to the first token of the next line that has any.
  bool startLine() {
    while (true) {
      int column = 0;
      for (; peek() == ' ' || peek() == '\t'; ++at_) column += peek() == '\t' ? kTabStop - column % kTabStop : 1;
      skipBlanks();
      if (done()) return false;
      if (!isLineBreak(peek())) {
        indentTo(column);
        return true;
      }
      skipLineBreak();
    }
  }

  void indentTo(int column) {
    if (indents_.empty()) indents_.push_back(column);
    if (column > indents_.back()) {
      indents_.push_back(column);
      add(TokenKind::Indent, at_);
    }
    for (; indents_.size() > 1 && column < indents_.back(); indents_.pop_back()) add(TokenKind::Dedent, at_);
    if (column != indents_.back()) fail(at_, "this line's indentation matches no enclosing block");
  }

  void scanLine() {
    for (; !done() && !isLineBreak(peek()); skipBlanks()) scanToken();
    if (!brackets_.empty()) failUnclosed();
    add(TokenKind::Newline, at_);
  }

  [[noreturn]] void failUnclosed() const {
    fail(brackets_.back(), format("this `{}` is never closed", text_[brackets_.back()]));
  }

  void scanToken() {
    const char c = peek();
    if (startsName(c)) return scanWord();
    if (isDigit(c) || (c == '.' && isDigit(peek(1)))) return scanNumber();
    if (isQuote(c)) return scanString("", at_);
    scanSymbol();
  }

  void scanWord() {
    const uint32_t begin = at_;
    while (startsName(peek()) || isDigit(peek())) ++at_;
    const std::string_view word = text_.substr(begin, at_ - begin);
    if (isQuote(peek())) {
      if (const std::string prefix = stringPrefix(word); !prefix.empty()) return scanString(prefix, begin);
    }
    add(std::binary_search(kKeywords.begin(), kKeywords.end(), word) ? TokenKind::Keyword : TokenKind::Name, begin);
  }

  void skipDigits(int base) {
    while (digitValue(peek()) < base || (peek() == '_' && digitValue(peek(1)) < base)) ++at_;
  }

  void scanNumber() {
    const uint32_t begin = at_;
    const char letter = peek() == '0' ? lower(peek(1)) : '\0';
    const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    if (base != 10) {
      at_ += 2;
      skipDigits(base);
      if (at_ == begin + 2 || isDigit(peek())) fail(begin, format("this is not a number in base {}", base));
      return add(TokenKind::Integer, begin);
    }
    TokenKind kind = TokenKind::Integer;
    skipDigits(10);
    if (peek() == '.') {
      kind = TokenKind::Float;
      ++at_;
      skipDigits(10);
    }
    if (lower(peek()) == 'e' && (isDigit(peek(1)) || ((peek(1) == '+' || peek(1) == '-') && isDigit(peek(2))))) {
      kind = TokenKind::Float;
      at_ += 2;
      skipDigits(10);
    }
    if (lower(peek()) == 'j') {
      kind = TokenKind::Imaginary;
      ++at_;
    }
    add(kind, begin);
  }

  void scanSymbol() {
    const uint32_t begin = at_;
    const char c = peek();
    if (kSymbols.find(c) == std::string_view::npos) {
      fail(begin, std::isprint(c) != 0 ? format("`{}` has no meaning in Python", c)
                                       : format("the character U+{:04X} has no meaning in Python", int{c}));
    }
    const auto* match = std::find_if(kLongSymbols.begin(), kLongSymbols.end(),
                                     [&](std::string_view symbol) { return symbol[0] == c && sees(symbol); });
    at_ += match == kLongSymbols.end() ? 1 : match->size();
    add(TokenKind::Symbol, begin);
    if (c == '(' || c == '[' || c == '{') open(begin);
    if (c == ')' || c == ']' || c == '}') close(begin);
  }

  void open(uint32_t where) {
    if (brackets_.size() >= kMaxNesting) nestingError(source_, {where, where + 1});
    brackets_.push_back(where);
  }

  void close(uint32_t where) {
    const char closer = text_[where];
    if (brackets_.empty()) fail(where, format("this `{}` closes nothing", closer));
    const uint32_t opened = brackets_.back();
    if (text_[opened] != (closer == ')' ? '(' : closer == ']' ? '[' : '{')) {
      throw Error({.name = "syntax",
                   .message = format("this `{}` does not match the open `{}`", closer, text_[opened]),
                   .where = source_.excerpt({where, where + 1}),
                   .notes = {{"it was opened here", source_.excerpt({opened, opened + 1})}}});
    }
    brackets_.pop_back();
  }

  void scanString(std::string_view prefix, uint32_t begin) {
    const auto has = [&](char letter) { return prefix.find(letter) != std::string_view::npos; };
    const bool triple = peek(1) == peek() && peek(2) == peek();
    const Quoting quoting{text_.substr(at_, triple ? 3 : 1), has('r'), begin};
    at_ += quoting.quote.size();
    if (has('f')) {
      add(TokenKind::FStringStart, begin);
      scanFStringParts(quoting, false);
      at_ += quoting.quote.size();
      return add(TokenKind::FStringEnd, at_);
    }
    const uint32_t contents = at_;
    while (!sees(quoting.quote)) skipStringCharacter(quoting);
    add(has('b') ? TokenKind::Bytes : TokenKind::String, contents, quoting.raw);
    at_ += quoting.quote.size();
    tokens_.back().range = {begin, at_};
  }

  void skipStringCharacter(const Quoting& quoting) {
    if (done() || (isLineBreak(peek()) && quoting.quote.size() == 1))
      fail(quoting.begin, "this string is never closed");
    const bool escapes = peek() == '\\' && peek(1) != '{' && peek(1) != '}';
    ++at_;
    if (escapes && !done()) at_ += sees("\r\n") ? 2 : 1;
  }

  /// Scans up to the closing quote or, in a format specification, the closing brace.
  void scanFStringParts(const Quoting& quoting, bool inSpecification) {
    uint32_t begin = at_;
    while (!sees(quoting.quote) && !(inSpecification && peek() == '}')) {
      const char c = peek();
      if (!quoting.raw && sees("\\N{")) {
        while (peek() != '}') skipStringCharacter(quoting);
        ++at_;
      } else if (c != '{' && c != '}') {
        skipStringCharacter(quoting);
      } else if (!inSpecification && peek(1) == c) {
        ++at_;
        add(TokenKind::String, begin, quoting.raw);
        begin = ++at_;
      } else {
        if (c == '}') fail(at_, "a `}` in an f-string is written `}}`");
        add(TokenKind::String, begin, quoting.raw);
        scanField(quoting);
        begin = at_;
      }
    }
    add(TokenKind::String, begin, quoting.raw);
  }

  void scanField(const Quoting& quoting) {
    scanSymbol();
    const size_t depth = brackets_.size();
    for (skipBlanks(); brackets_.size() > depth || (peek() != '}' && peek() != ':'); skipBlanks()) {
      if (done()) failUnclosed();
      scanToken();
    }
    if (peek() == ':') {
      ++at_;
      add(TokenKind::Symbol, at_ - 1);
      scanFStringParts(quoting, true);
      if (peek() != '}') failUnclosed();
    }
    scanSymbol();
  }

  const SourceFile& source_;
  std::string_view text_;
  uint32_t at_ = 0;
  std::vector<Token> tokens_;
  std::vector<int> indents_;
  std::vector<uint32_t> brackets_;  ///< where each open one stands
};

}  // namespace

std::vector<Token> tokenize(const SourceFile& source) {
  if (source.text.size() > kMaxSourceBytes) {
    throw Error("source-limit", format("{} is larger than the limit of {} MiB", source.path, kMaxSourceBytes >> 20));
  }
  return Lexer(source).run();
}

std::string decodeString(const Token& token) {
  std::string text;
  for (std::string_view rest = token.text; !rest.empty();) {
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c == '\\' && !token.raw && !rest.empty()) {
      appendEscape(text, rest);
    } else if (c != '\r' || !rest.starts_with('\n')) {
      text += c == '\r' ? '\n' : c;
    }
  }
  return text;
}

void syntaxError(const SourceFile& source, SourceRange range, std::string message) {
  throw Error({.name = "syntax", .message = std::move(message), .where = source.excerpt(range)});
}

void nestingError(const SourceFile& source, SourceRange range) {
  throw Error({.name = "nesting-limit",
               .message = format("the source nests deeper than the limit of {} levels", kMaxNesting),
               .where = source.excerpt(range)});
}

}  // namespace despina::syntax
