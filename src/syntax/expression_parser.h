#pragma once

#include <string_view>
#include <vector>

#include "syntax/ast.h"
#include "syntax/lexer.h"

namespace despina::syntax {

/// The token cursor and the grammar of expressions, on which the parser of statements stands.
class ExpressionParser {
 protected:
  using Items = std::vector<const Expr*>;

  /// Counts one level of recursion for as long as it lives.
  class Nested {
   public:
    explicit Nested(ExpressionParser& parser);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  explicit ExpressionParser(Module& module) : module_(module), tokens_(tokenize(*module.source)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  /// Whether the token is this keyword, symbol or name.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool sees(TokenKind kind) const { return peek().kind == kind; }
  bool accept(std::string_view text);
  bool accept(TokenKind kind);
  void expect(std::string_view text);
  std::string_view expectName();
  [[noreturn]] void failExpecting(std::string_view what) const;
  uint32_t here() const { return peek().range.begin; }
  SourceRange since(uint32_t begin) const { return {begin, tokens_[at_ - 1].range.end}; }
  Expr* make(ExprKind kind, uint32_t begin, Items items = {}, std::string_view text = {});

  bool seesExpression() const;
  const Expr* name();
  const Expr* expression();
  /// An expression that may be starred or assign with `:=`.
  const Expr* element();
  /// Elements with commas between them, which make a tuple; or a `yield`.
  const Expr* expressionList();
  /// What follows `for`, which stops before `in`.
  const Expr* targetList();
  /// The arguments after an opening parenthesis, and the closing one.
  void arguments(Items& items);
  /// Parameters up to and including `closer`: `)` for a function, `:` for a lambda.
  void parameters(Items& items, std::string_view closer);
  /// Patterns are read as expressions, with `as` allowed and a trailing `if` left for the guard.
  const Expr* pattern();

  Module& module_;
  std::vector<Token> tokens_;
  size_t at_ = 0;

 private:
  const Expr* commaList(const Expr* (ExpressionParser::*item)());
  const Expr* target();
  const Expr* binary(int weakest);
  const Expr* comparison(const Expr* first);
  const Expr* prefixed(int weakest);
  const Expr* postfixed();
  const Expr* index();
  const Expr* atom();
  const Expr* number(ExprKind kind);
  const Expr* display(ExprKind kind, std::string_view closer);
  const Expr* entry();
  bool seesClause() const { return sees("for") || (sees("async") && sees("for", 1)); }
  const Expr* comprehension(const Expr* first, uint32_t begin, std::string_view bracket);
  const Expr* strings();
  void stringParts(Items& parts);
  void field(Items& parts);

  int depth_ = 0;
  bool inPattern_ = false;
};

}  // namespace despina::syntax
