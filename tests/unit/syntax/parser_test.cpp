#include "syntax/parser.h"

#include <gtest/gtest.h>

#include "support/format.h"

namespace despina::syntax {
namespace {

std::shared_ptr<const Module> parseText(std::string text) {
  return parse(std::make_shared<SourceFile>(SourceFile{"k.py", std::move(text)}));
}

/// The tree in prefix form.
std::string show(const Expr* node) {
  if (!node) return "_";
  if (node->items.empty()) return node->text;
  const bool hasOperator =
      node->kind == ExprKind::Unary || node->kind == ExprKind::Binary || node->kind == ExprKind::Link;
  const std::string head(hasOperator ? toString(node->op) : node->text);
  return format("({}{}{})", head, head.empty() ? "" : " ", join(node->items, " ", show));
}

std::string tree(std::string text) { return show(parseText(std::move(text))->body.at(0)->items.at(0)); }

std::string errorOf(std::string text) {
  try {
    parseText(std::move(text));
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Parser, FollowsPythonsPrecedence) {
  EXPECT_EQ(tree("a + b * c - d"), "(- (+ a (* b c)) d)");
  EXPECT_EQ(tree("-a ** -b ** c"), "(- (** a (- (** b c))))");
  EXPECT_EQ(tree("a < b & c is not d"), "(a (< (& b c)) (is not d))");
  EXPECT_EQ(tree("not a in b or c and d"), "(or (not (a (in b))) (and c d))");
  EXPECT_EQ(tree("a if b else c if d else e"), "(b a (d c e))");
  EXPECT_EQ(tree("x[i, :, 1::2].T(k=0x1_f)"), "((T (x (i (_ _ _) (1 _ 2)))) (k 0x1f))");
}

TEST(Parser, DecodesStrings) {
  EXPECT_EQ(tree(R"('a\n\x41\u00e9' r"\n")"), "a\nAé\\n");
  EXPECT_EQ(tree(R"(f"{{{x=} {y["k"]!r:>{w}}")"), "({ x= (r x _)   (r (y k) (> (w _))))");
}

TEST(Parser, ReadsFilesAsPeopleSaveThem) {
  const auto module = parseText(
      "\xEF\xBB\xBF"
      "def größe():\r\n\tif a:\r\n\t\tb = \\\r\n 1\r\n\r\n  # é\r\n\treturn b");
  ASSERT_EQ(module->body.size(), 1);
  EXPECT_EQ(module->body[0]->name, "größe");
  EXPECT_EQ(module->body[0]->body.size(), 2);
  EXPECT_EQ(parseText("    @jit\n    def f(a, /, b=1, *c, d: int, **e): pass\n")->body[0]->items.size(), 5);
}

TEST(Parser, ReadsEveryStatement) {
  const auto module = parseText(R"(
from . import (a as b, c,)
type T[X] = list[X]
match = type
match x:
    case [1, *r] | {"k": P(v=2) as w} if r: pass
async def f[T]():
    async with (a as b, c as d): del b, d[0]
    try: raise E from e
    except* E as e: yield [i async for i in x if (y := i)]
    finally: global g
class C(B, metaclass=M): x: int = lambda *a, b=1: {*a}
)");
  EXPECT_EQ(module->body.size(), 6);
}

TEST(Parser, PointsAtTheMistake) {
  EXPECT_EQ(errorOf("é = f(a b)"), "k.py:1:9: expected `,` or `)`, found `b`\né = f(a b)\n        ^");
  EXPECT_EQ(errorOf("x = f(a,\ny = 2\n"), "k.py:1:6: this `(` is never closed\nx = f(a,\n     ^");
  EXPECT_EQ(errorOf("f(x) = 1"), "k.py:1:1: this cannot be assigned to\nf(x) = 1\n^~~~");
  EXPECT_TRUE(errorOf("if a:\n    b\n  c").starts_with("k.py:3:3: this line's indentation"));
  EXPECT_TRUE(errorOf("x = 'a\n").starts_with("k.py:1:5: this string is never closed"));
}

TEST(Parser, LimitsNesting) {
  for (const char* unit : {"(", "-", "not ", "lambda: ", "a if b else ", "a ** ", "f'{"}) {
    std::string text;
    for (int i = 0; i < 100000; ++i) text += unit;
    EXPECT_NE(errorOf(text + "x").find("nests deeper"), std::string::npos) << unit;
  }
}

}  // namespace
}  // namespace despina::syntax
