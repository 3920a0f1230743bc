#include "syntax/parser.h"

#include <optional>
#include <utility>

#include "syntax/expression_parser.h"

namespace despina::syntax {
namespace {

class StatementParser : ExpressionParser {
 public:
  explicit StatementParser(Module& module) : ExpressionParser(module) {}

  void run() {
    while (!sees(TokenKind::End)) statement(module_.body);
  }

 private:
  Stmt* makeStatement(StmtKind kind, uint32_t begin, Items items = {}, std::string_view name = {}) {
    return &module_.statements.emplace_back(
        Stmt{.kind = kind, .range = since(begin), .name = std::string(name), .items = std::move(items)});
  }

  /// A statement whose heading has been read, with the block that follows.
  Stmt* withBody(StmtKind kind, uint32_t begin, Items items = {}, std::string_view name = {}) {
    Stmt* node = makeStatement(kind, begin, std::move(items), name);
    node->body = block();
    return node;
  }

  void statement(Suite& suite) {
    if (const Stmt* node = compound()) return suite.push_back(node);
    simpleLine(suite);
  }

  void simpleLine(Suite& suite) {
    do {
      suite.push_back(simple());
    } while (accept(";") && !sees(TokenKind::Newline));
    expectNewline();
  }

  void expectNewline() {
    if (!accept(TokenKind::Newline)) failExpecting("the end of the line");
  }

  void expectIndent() {
    if (!accept(TokenKind::Indent)) failExpecting("an indented block");
  }

  Suite block() {
    const Nested nested(*this);
    expect(":");
    Suite suite;
    if (!accept(TokenKind::Newline)) {
      simpleLine(suite);
      return suite;
    }
    expectIndent();
    while (!accept(TokenKind::Dedent)) statement(suite);
    return suite;
  }

  Stmt* compound() {
    if (sees("@")) return decorated();
    if (seesMatch()) return match();
    if (!sees(TokenKind::Keyword)) return nullptr;
    const uint32_t begin = here();
    if (accept("async")) {
      if (!sees("def") && !sees("for") && !sees("with")) failExpecting("`def`, `for` or `with`");
      Stmt* node = compound();
      node->isAsync = true;
      return node;
    }
    if (accept("if")) return conditional(begin);
    if (accept("while")) return withElse(withBody(StmtKind::While, begin, {element()}));
    if (accept("for")) {
      const Expr* target = assignable(targetList());
      expect("in");
      return withElse(withBody(StmtKind::For, begin, {target, expressionList()}));
    }
    if (accept("with")) return with(begin);
    if (accept("try")) return tryClauses(withBody(StmtKind::Try, begin));
    if (accept("def")) return function(begin);
    if (accept("class")) return classDefinition(begin);
    return nullptr;
  }

  Stmt* withElse(Stmt* node) {
    if (accept("else")) node->orElse = block();
    return node;
  }

  Stmt* conditional(uint32_t begin) {
    Stmt* first = withBody(StmtKind::If, begin, {element()});
    Stmt* last = first;
    for (begin = here(); accept("elif"); begin = here()) {
      Stmt* next = withBody(StmtKind::If, begin, {element()});
      last->orElse = {next};
      last = next;
    }
    withElse(last);
    return first;
  }

  /// Whether the parenthesis ahead encloses all the managers of a `with`, rather than starting an expression.
  bool seesEnclosedManagers() const {
    if (!sees("(")) return false;
    size_t ahead = 1;
    for (int open = 1; open > 0 && peek(ahead).kind != TokenKind::End; ++ahead) {
      if (open == 1 && (sees("for", ahead) || sees("yield", ahead))) return false;
      open += sees("(", ahead) ? 1 : sees(")", ahead) ? -1 : 0;
    }
    return ahead > 2 && sees(":", ahead);
  }

  Stmt* with(uint32_t begin) {
    const bool enclosed = seesEnclosedManagers() && accept("(");
    Items items;
    do {
      items.push_back(element());
      items.push_back(accept("as") ? assignable(expression()) : nullptr);
    } while (accept(",") && !sees(")"));
    if (enclosed) expect(")");
    return withBody(StmtKind::With, begin, std::move(items));
  }

  Stmt* tryClauses(Stmt* node) {
    if (!sees("except") && !sees("finally")) failExpecting("`except` or `finally`");
    while (sees("except") || sees("else") || sees("finally")) {
      const Token& keyword = take();
      Items items;
      accept("*");
      if (keyword.text == "except" && !sees(":")) items.push_back(expression());
      if (!items.empty() && accept("as")) items.push_back(name());
      node->orElse.push_back(withBody(StmtKind::Clause, keyword.range.begin, std::move(items), keyword.text));
    }
    return node;
  }

  /// `match` is a keyword only on a line that ends in a colon.
  bool seesMatch() const {
    if (!sees("match")) return false;
    size_t ahead = 1;
    while (peek(ahead).kind != TokenKind::Newline && peek(ahead).kind != TokenKind::End) ++ahead;
    return sees(":", ahead - 1);
  }

  Stmt* match() {
    const uint32_t begin = take().range.begin;
    Stmt* node = makeStatement(StmtKind::Match, begin, {expressionList()});
    expect(":");
    expectNewline();
    expectIndent();
    while (!accept(TokenKind::Dedent)) {
      const uint32_t caseBegin = here();
      expect("case");
      node->body.push_back(
          withBody(StmtKind::Clause, caseBegin, {pattern(), accept("if") ? element() : nullptr}, "case"));
    }
    return node;
  }

  Stmt* decorated() {
    Items decorators;
    while (accept("@")) {
      decorators.push_back(element());
      expectNewline();
    }
    if (!sees("def") && !sees("class") && !sees("async")) failExpecting("`def` or `class`");
    Stmt* node = compound();
    node->decorators = std::move(decorators);
    return node;
  }

  void skipTypeParameters() {
    if (!accept("[")) return;
    do {
      if (!accept("*")) accept("**");
      expectName();
      if (accept(":")) expression();
      if (accept("=")) element();
    } while (accept(",") && !sees("]"));
    expect("]");
  }

  Stmt* function(uint32_t begin) {
    const std::string_view text = expectName();
    skipTypeParameters();
    expect("(");
    Items items;
    parameters(items, ")");
    if (accept("->")) expression();
    return withBody(StmtKind::Function, begin, std::move(items), text);
  }

  Stmt* classDefinition(uint32_t begin) {
    const std::string_view text = expectName();
    skipTypeParameters();
    Items bases;
    if (accept("(")) arguments(bases);
    return withBody(StmtKind::Class, begin, std::move(bases), text);
  }

  const Stmt* simple() {
    const uint32_t begin = here();
    if (sees("type") && peek(1).kind == TokenKind::Name) return typeAlias();
    if (!sees(TokenKind::Keyword)) return assignment();
    if (accept("pass")) return makeStatement(StmtKind::Pass, begin);
    if (accept("break")) return makeStatement(StmtKind::Break, begin);
    if (accept("continue")) return makeStatement(StmtKind::Continue, begin);
    if (accept("return"))
      return makeStatement(StmtKind::Return, begin, {seesExpression() ? expressionList() : nullptr});
    if (accept("assert")) return makeStatement(StmtKind::Assert, begin, {expression(), after(",")});
    if (accept("raise")) {
      return makeStatement(StmtKind::Raise, begin, {seesExpression() ? expression() : nullptr, after("from")});
    }
    if (accept("del")) return makeStatement(StmtKind::Delete, begin, {assignable(targetList())});
    if (accept("global") || accept("nonlocal")) return makeStatement(StmtKind::Global, begin, {targetList()});
    if (accept("import")) return makeStatement(StmtKind::Import, begin, aliases());
    if (accept("from")) return importFrom(begin);
    return assignment();
  }

  /// The expression after `text`, if that comes next.
  const Expr* after(std::string_view text) { return accept(text) ? expression() : nullptr; }

  const Stmt* typeAlias() {
    const uint32_t begin = take().range.begin;
    const std::string_view text = expectName();
    skipTypeParameters();
    expect("=");
    return makeStatement(StmtKind::TypeAlias, begin, {expression()}, text);
  }

  std::string dottedName() {
    std::string text(expectName());
    while (accept(".")) text.append(".").append(expectName());
    return text;
  }

  Items aliases() {
    Items items;
    do {
      const uint32_t begin = here();
      const std::string text = accept("*") ? "*" : dottedName();
      items.push_back(make(ExprKind::Alias, begin, {accept("as") ? name() : nullptr}, text));
    } while (accept(",") && !sees(")"));
    return items;
  }

  const Stmt* importFrom(uint32_t begin) {
    std::string from;
    while (sees(".") || sees("...")) from += take().text;
    if (from.empty() || !sees("import")) from += dottedName();
    expect("import");
    const bool enclosed = accept("(");
    Items items = aliases();
    if (enclosed) expect(")");
    return makeStatement(StmtKind::ImportFrom, begin, std::move(items), from);
  }

  std::optional<Operator> acceptAugmentation() {
    const std::string_view text = peek().text;
    if (!sees(TokenKind::Symbol) || !text.ends_with('=')) return std::nullopt;
    for (int code = 0; code <= static_cast<int>(Operator::BitXor); ++code) {
      const auto op = static_cast<Operator>(code);
      if (toString(op) == text.substr(0, text.size() - 1) && accept(text)) return op;
    }
    return std::nullopt;
  }

  const Stmt* assignment() {
    const uint32_t begin = here();
    const Expr* value = expressionList();
    if (accept(":")) {
      const Expr* annotation = expression();
      const Expr* initial = accept("=") ? expressionList() : nullptr;
      return makeStatement(StmtKind::Annotated, begin, {initial, assignable(value), annotation});
    }
    if (const std::optional<Operator> op = acceptAugmentation()) {
      Stmt* node = makeStatement(StmtKind::Augmented, begin, {expressionList(), assignable(value)});
      node->op = *op;
      return node;
    }
    Items items = {value};
    while (accept("=")) {
      items.push_back(assignable(items.front()));
      items.front() = expressionList();
    }
    const StmtKind kind = items.size() > 1 ? StmtKind::Assign : StmtKind::Expression;
    return makeStatement(kind, begin, std::move(items));
  }

  const Expr* assignable(const Expr* target) const {
    switch (target->kind) {
      case ExprKind::Name:
      case ExprKind::Attribute:
      case ExprKind::Subscript: return target;
      case ExprKind::Tuple:
      case ExprKind::List:
      case ExprKind::Starred:
        for (const Expr* item : target->items) assignable(item);
        return target;
      default: syntaxError(*module_.source, target->range, "this cannot be assigned to");
    }
  }
};

}  // namespace

std::shared_ptr<const Module> parse(std::shared_ptr<const SourceFile> source) {
  auto module = std::make_shared<Module>();
  module->source = std::move(source);
  StatementParser(*module).run();
  return module;
}

}  // namespace despina::syntax
