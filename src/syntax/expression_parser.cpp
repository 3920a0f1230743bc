#include "syntax/expression_parser.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/format.h"
#include "syntax/parser.h"

namespace despina::syntax {
namespace {

/// How tightly operators bind, weakest first.
enum Strength : uint8_t { kOr, kAnd, kNot, kCompare, kBitOr, kBitXor, kBitAnd, kShift, kSum, kProduct, kSign, kPower };

struct Infix {
  std::string_view text;
  Operator op;
  Strength strength;
};

constexpr std::array<Infix, 24> kInfixes = {{
    {"+", Operator::Add, kSum},
    {"*", Operator::Multiply, kProduct},
    {"-", Operator::Subtract, kSum},
    {"/", Operator::Divide, kProduct},
    {"//", Operator::FloorDivide, kProduct},
    {"%", Operator::Modulo, kProduct},
    {"@", Operator::MatMul, kProduct},
    {"**", Operator::Power, kPower},
    {"<<", Operator::ShiftLeft, kShift},
    {">>", Operator::ShiftRight, kShift},
    {"&", Operator::BitAnd, kBitAnd},
    {"^", Operator::BitXor, kBitXor},
    {"|", Operator::BitOr, kBitOr},
    {"==", Operator::Equal, kCompare},
    {"!=", Operator::NotEqual, kCompare},
    {"<", Operator::Less, kCompare},
    {"<=", Operator::LessEqual, kCompare},
    {">", Operator::Greater, kCompare},
    {">=", Operator::GreaterEqual, kCompare},
    {"is", Operator::Is, kCompare},
    {"in", Operator::In, kCompare},
    {"not", Operator::NotIn, kCompare},
    {"and", Operator::And, kAnd},
    {"or", Operator::Or, kOr},
}};

const Infix* findInfix(const Token& token) {
  if (token.kind != TokenKind::Symbol && token.kind != TokenKind::Keyword) return nullptr;
  const auto* found =
      std::find_if(kInfixes.begin(), kInfixes.end(), [&](const Infix& infix) { return infix.text == token.text; });
  return found == kInfixes.end() ? nullptr : found;
}

std::string describe(const Token& token) {
  switch (token.kind) {
    case TokenKind::Newline: return "the end of the line";
    case TokenKind::Indent: return "an indented line";
    case TokenKind::Dedent: return "the end of the block";
    case TokenKind::End: return "the end of the file";
    case TokenKind::String:
    case TokenKind::Bytes:
    case TokenKind::FStringStart: return "a string";
    default: return format("`{}`", token.text);
  }
}

}  // namespace

ExpressionParser::Nested::Nested(ExpressionParser& parser) : depth_(parser.depth_) {
  if (depth_ >= kMaxNesting) nestingError(*parser.module_.source, parser.peek().range);
  ++depth_;
}

const Token& ExpressionParser::peek(size_t ahead) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }

const Token& ExpressionParser::take() {
  if (sees(TokenKind::End)) failExpecting("more");
  return tokens_[at_++];
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return token.text == text && token.kind != TokenKind::String && token.kind != TokenKind::Bytes;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  ++at_;
  return true;
}

bool ExpressionParser::accept(TokenKind kind) {
  if (!sees(kind)) return false;
  ++at_;
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) failExpecting(format("`{}`", text));
}

std::string_view ExpressionParser::expectName() {
  if (!sees(TokenKind::Name)) failExpecting("a name");
  return take().text;
}

void ExpressionParser::failExpecting(std::string_view what) const {
  syntaxError(*module_.source, peek().range, format("expected {}, found {}", what, describe(peek())));
}

Expr* ExpressionParser::make(ExprKind kind, uint32_t begin, Items items, std::string_view text) {
  return &module_.expressions.emplace_back(
      Expr{.kind = kind, .range = since(begin), .text = std::string(text), .items = std::move(items)});
}

bool ExpressionParser::seesExpression() const {
  const Token& token = peek();
  if (token.kind == TokenKind::Keyword) {
    return sees("not") || sees("None") || sees("True") || sees("False") || sees("lambda") || sees("await");
  }
  if (token.kind != TokenKind::Symbol) return token.kind <= TokenKind::FStringStart;
  return sees("...") || (token.text.size() == 1 && std::string_view("([{+-~*").find(token.text) != std::string::npos);
}

const Expr* ExpressionParser::name() {
  const uint32_t begin = here();
  return make(ExprKind::Name, begin, {}, expectName());
}

const Expr* ExpressionParser::expression() {
  const uint32_t begin = here();
  if (accept("lambda")) {
    const Nested nested(*this);
    Items items = {nullptr};
    parameters(items, ":");
    items[0] = expression();
    return make(ExprKind::Lambda, begin, std::move(items));
  }
  const Expr* value = binary(kOr);
  if (inPattern_) return accept("as") ? make(ExprKind::Walrus, begin, {name(), value}) : value;
  if (!accept("if")) return value;
  const Nested nested(*this);
  const Expr* condition = binary(kOr);
  expect("else");
  return make(ExprKind::Conditional, begin, {condition, value, expression()});
}

const Expr* ExpressionParser::element() {
  const uint32_t begin = here();
  if (accept("*")) return make(ExprKind::Starred, begin, {expression()});
  if (!sees(":=", 1)) return expression();
  const Expr* variable = name();
  expect(":=");
  return make(ExprKind::Walrus, begin, {variable, expression()});
}

const Expr* ExpressionParser::commaList(const Expr* (ExpressionParser::*item)()) {
  const uint32_t begin = here();
  const Expr* first = (this->*item)();
  if (!sees(",")) return first;
  Items items = {first};
  while (accept(",") && (seesExpression() || (item == &ExpressionParser::index && sees(":")))) {
    items.push_back((this->*item)());
  }
  return make(ExprKind::Tuple, begin, std::move(items));
}

const Expr* ExpressionParser::expressionList() {
  const uint32_t begin = here();
  if (!accept("yield")) return commaList(&ExpressionParser::element);
  accept("from");
  return make(ExprKind::Yield, begin, {seesExpression() ? commaList(&ExpressionParser::element) : nullptr});
}

const Expr* ExpressionParser::target() {
  const uint32_t begin = here();
  return accept("*") ? make(ExprKind::Starred, begin, {binary(kBitOr)}) : binary(kBitOr);
}

const Expr* ExpressionParser::targetList() { return commaList(&ExpressionParser::target); }

const Expr* ExpressionParser::pattern() {
  inPattern_ = true;
  const Expr* result = expressionList();
  inPattern_ = false;
  return result;
}

const Expr* ExpressionParser::binary(int weakest) {
  const Nested nested(*this);
  const uint32_t begin = here();
  const Expr* left = prefixed(weakest);
  for (const Infix* infix = findInfix(peek()); infix && infix->strength >= weakest; infix = findInfix(peek())) {
    if (infix->strength == kCompare) {
      left = comparison(left);
      continue;
    }
    take();
    // `**` groups to the right, and its exponent may carry a sign.
    Expr* node = make(ExprKind::Binary, begin, {left, binary(infix->strength == kPower ? kSign : infix->strength + 1)});
    node->op = infix->op;
    left = node;
  }
  return left;
}

const Expr* ExpressionParser::comparison(const Expr* first) {
  Items items = {first};
  for (const Infix* infix = findInfix(peek()); infix && infix->strength == kCompare; infix = findInfix(peek())) {
    const uint32_t begin = take().range.begin;
    if (infix->op == Operator::NotIn) expect("in");
    const Operator op = infix->op == Operator::Is && accept("not") ? Operator::IsNot : infix->op;
    Expr* link = make(ExprKind::Link, begin, {binary(kBitOr)});
    link->op = op;
    items.push_back(link);
  }
  return make(ExprKind::Compare, first->range.begin, std::move(items));
}

const Expr* ExpressionParser::prefixed(int weakest) {
  const uint32_t begin = here();
  const auto unary = [&](Operator op, Strength strength) {
    Expr* node = make(ExprKind::Unary, begin, {binary(strength)});
    node->op = op;
    return node;
  };
  if (sees(TokenKind::Name)) return postfixed();
  if (weakest <= kNot && accept("not")) return unary(Operator::Not, kNot);
  if (accept("-")) return unary(Operator::Negate, kSign);
  if (accept("+")) return unary(Operator::Plus, kSign);
  if (accept("~")) return unary(Operator::Invert, kSign);
  if (accept("await")) return make(ExprKind::Await, begin, {postfixed()});
  return postfixed();
}

const Expr* ExpressionParser::postfixed() {
  const uint32_t begin = here();
  const Expr* value = atom();
  while (true) {
    if (accept(".")) {
      value = make(ExprKind::Attribute, begin, {value}, expectName());
    } else if (accept("(")) {
      Items items = {value};
      arguments(items);
      value = make(ExprKind::Call, begin, std::move(items));
    } else if (accept("[")) {
      const Expr* subscript = commaList(&ExpressionParser::index);
      expect("]");
      value = make(ExprKind::Subscript, begin, {value, subscript});
    } else {
      return value;
    }
  }
}

const Expr* ExpressionParser::index() {
  const uint32_t begin = here();
  const Expr* start = sees(":") ? nullptr : element();
  if (!accept(":")) return start;
  const Expr* stop = seesExpression() ? expression() : nullptr;
  const Expr* step = accept(":") && seesExpression() ? expression() : nullptr;
  return make(ExprKind::Slice, begin, {start, stop, step});
}

void ExpressionParser::arguments(Items& items) {
  while (!accept(")")) {
    const uint32_t begin = here();
    if (accept("**")) {
      items.push_back(make(ExprKind::DoubleStarred, begin, {expression()}));
    } else if (sees("=", 1)) {
      const std::string_view keyword = expectName();
      take();
      items.push_back(make(ExprKind::Keyword, begin, {expression()}, keyword));
    } else {
      const Expr* value = element();
      if (value->kind != ExprKind::Starred && !items.empty() && items.back()->kind == ExprKind::Keyword) {
        syntaxError(*module_.source, value->range, "a positional argument cannot follow a keyword argument");
      }
      items.push_back(seesClause() ? comprehension(value, begin, "(") : value);
    }
    if (!sees(")") && !accept(",")) failExpecting("`,` or `)`");
  }
}

void ExpressionParser::parameters(Items& items, std::string_view closer) {
  std::vector<Expr*> found;
  Passing following = Passing::Either;
  for (; !accept(closer); sees(closer) ? void() : expect(",")) {
    const uint32_t begin = here();
    if (accept("/")) {
      for (Expr* earlier : found) earlier->passing = Passing::PositionOnly;
      continue;
    }
    const Passing passing = accept("**") ? Passing::ExtraKeywords : accept("*") ? Passing::ExtraPositional : following;
    if (passing == Passing::ExtraPositional) following = Passing::KeywordOnly;
    if (passing == Passing::ExtraPositional && sees(",")) continue;
    const std::string_view text = expectName();
    const Expr* annotation = closer == ")" && accept(":") ? element() : nullptr;
    found.push_back(make(ExprKind::Parameter, begin, {annotation, accept("=") ? expression() : nullptr}, text));
    found.back()->passing = passing;
  }
  items.insert(items.end(), found.begin(), found.end());
}

const Expr* ExpressionParser::atom() {
  switch (peek().kind) {
    case TokenKind::Name: return name();
    case TokenKind::Integer: return number(ExprKind::Integer);
    case TokenKind::Float: return number(ExprKind::Float);
    case TokenKind::Imaginary: return number(ExprKind::Imaginary);
    case TokenKind::String:
    case TokenKind::Bytes:
    case TokenKind::FStringStart: return strings();
    default: break;
  }
  const uint32_t begin = here();
  if (sees("(")) return display(ExprKind::Tuple, ")");
  if (sees("[")) return display(ExprKind::List, "]");
  if (sees("{")) return display(ExprKind::Dict, "}");
  if (accept("None")) return make(ExprKind::None, begin);
  if (accept("True")) return make(ExprKind::True, begin);
  if (accept("False")) return make(ExprKind::False, begin);
  if (accept("...")) return make(ExprKind::Ellipsis, begin);
  failExpecting("an expression");
}

const Expr* ExpressionParser::number(ExprKind kind) {
  const Token& token = take();
  Expr* node = make(kind, token.range.begin, {}, token.text);
  std::erase(node->text, '_');
  return node;
}

const Expr* ExpressionParser::display(ExprKind kind, std::string_view closer) {
  const Token& opener = take();
  const uint32_t begin = opener.range.begin;
  Items items;
  while (!accept(closer)) {
    const Expr* item = kind == ExprKind::Dict ? entry() : sees("yield") ? expressionList() : element();
    if (items.empty() && (seesClause() || (kind == ExprKind::Tuple && sees(closer)))) {
      if (seesClause()) item = comprehension(item, begin, opener.text);
      expect(closer);
      return item;
    }
    items.push_back(item);
    if (!sees(closer) && !accept(",")) failExpecting(format("`,` or `{}`", closer));
  }
  const auto isEntry = [](const Expr* item) {
    return item->kind == ExprKind::Pair || item->kind == ExprKind::DoubleStarred;
  };
  if (kind == ExprKind::Dict && !std::all_of(items.begin(), items.end(), isEntry)) {
    if (std::any_of(items.begin(), items.end(), isEntry)) {
      syntaxError(*module_.source, since(begin), "these braces mix `key: value` entries with plain items");
    }
    kind = ExprKind::Set;
  }
  return make(kind, begin, std::move(items));
}

const Expr* ExpressionParser::entry() {
  const uint32_t begin = here();
  if (accept("**")) return make(ExprKind::DoubleStarred, begin, {binary(kBitOr)});
  const Expr* key = element();
  return accept(":") ? make(ExprKind::Pair, begin, {key, expression()}) : key;
}

const Expr* ExpressionParser::comprehension(const Expr* first, uint32_t begin, std::string_view bracket) {
  Items items = {first};
  while (seesClause()) {
    const uint32_t clauseBegin = here();
    accept("async");
    expect("for");
    Items clause = {targetList()};
    expect("in");
    do {
      clause.push_back(binary(kOr));
    } while (accept("if"));
    items.push_back(make(ExprKind::Clause, clauseBegin, std::move(clause)));
  }
  return make(ExprKind::Comprehension, begin, std::move(items), bracket);
}

const Expr* ExpressionParser::strings() {
  const uint32_t begin = here();
  const ExprKind plain = sees(TokenKind::Bytes) ? ExprKind::Bytes : ExprKind::String;
  Items parts;
  bool formatted = false;
  while (true) {
    if (accept(TokenKind::FStringStart)) {
      formatted = true;
      stringParts(parts);
      if (!accept(TokenKind::FStringEnd)) failExpecting("the end of the f-string");
    } else if (sees(TokenKind::String) || sees(TokenKind::Bytes)) {
      parts.push_back(make(plain, begin, {}, decodeString(take())));
    } else {
      break;
    }
  }
  if (formatted) return make(ExprKind::FString, begin, std::move(parts));
  if (parts.size() == 1) return parts.front();
  return make(plain, begin, {}, join(parts, "", [](const Expr* part) { return part->text; }));
}

void ExpressionParser::stringParts(Items& parts) {
  while (sees(TokenKind::String) || sees("{")) {
    if (sees("{")) {
      field(parts);
    } else if (const Token& token = take(); !token.text.empty()) {
      parts.push_back(make(ExprKind::String, token.range.begin, {}, decodeString(token)));
    }
  }
}

void ExpressionParser::field(Items& parts) {
  const uint32_t begin = take().range.end;
  const Expr* value = expressionList();
  const bool echoed = accept("=");
  if (echoed) parts.push_back(make(ExprKind::String, begin, {}, module_.text({begin, here()})));
  const std::string_view conversion = accept("!") ? expectName() : echoed && !sees(":") ? "r" : "";
  const Expr* specification = nullptr;
  if (accept(":")) {
    const uint32_t specificationBegin = here();
    Items specificationParts;
    stringParts(specificationParts);
    specification = make(ExprKind::FString, specificationBegin, std::move(specificationParts));
  }
  expect("}");
  parts.push_back(make(ExprKind::Field, begin - 1, {value, specification}, conversion));
}

}  // namespace despina::syntax
