// The Python that Triton does not compile, whatever its operands.

#include <algorithm>

#include "frontend/portability/portability.h"

namespace despina::frontend::portability {
namespace {

using syntax::Expr;
using syntax::ExprKind;
using syntax::StmtKind;

bool hasPart(const Expr& expr, ExprKind kind) {
  return std::ranges::any_of(expr.items, [&](const Expr* part) { return part && part->kind == kind; });
}

void checkComparison(const Expr& expr) {
  if (expr.items.size() > 2) refuse("a chained comparison", "put each in brackets, as in `(a < b) & (b < c)`");
  if (expr[1].op == syntax::Operator::In || expr[1].op == syntax::Operator::NotIn)
    refuse("`in`", "compare with each value in turn, as in `x == a or x == b`");
}

void checkComprehensionSyntax(const Expr& expr) {
  const bool isPlain = expr.text == "[" && expr.items.size() == 2;
  if (!isPlain || expr[1][0].kind != ExprKind::Name)
    refuse("this comprehension", "it has only `[f(x) for x in items]`, with one `for` and one name");
}

void checkTarget(const Expr& target) {
  if (target.kind == ExprKind::Name) return;
  if (target.kind == ExprKind::Subscript)
    refuse("assigning to part of a tile", "choose with a mask, as in `x = tl.where(tl.arange(0, N) == i, new, x)`");
  if (target.kind != ExprKind::Tuple)
    refuse("this target of an assignment", "assign to a name, or to a tuple of names");
  for (const Expr* part : target.items) checkTarget(*part);
}

}  // namespace

void refuse(std::string_view what, std::string portableSpelling) {
  fail("not-portable", format("Triton 3.6 refuses {}", what), std::move(portableSpelling));
}

void checkSyntax(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Walrus: refuse("`:=`", "assign on a line of its own");
    case ExprKind::Lambda: refuse("a lambda", "define a function outside the kernel, under `@triton.jit`");
    case ExprKind::Set:
    case ExprKind::Dict:
      refuse("a set or a dictionary", "use a tuple, or look it up in a `@triton.constexpr_function`");
    case ExprKind::Compare: return checkComparison(expr);
    case ExprKind::Comprehension: return checkComprehensionSyntax(expr);
    case ExprKind::Tuple:
    case ExprKind::List:
      if (hasPart(expr, ExprKind::Starred)) refuse("`*` in a tuple", "join tuples with `+`");
      return;
    case ExprKind::Call:
      if (hasPart(expr, ExprKind::DoubleStarred)) refuse("`**` in a call", "name each argument");
      return;
    default: return;
  }
}

void checkSyntax(const syntax::Stmt& stmt) {
  switch (stmt.kind) {
    case StmtKind::Break: refuse("`break`", "use a `while` whose condition tests a flag");
    case StmtKind::Continue: refuse("`continue`", "put the rest of the loop's body under an `if`");
    case StmtKind::Delete: refuse("`del`", "leave it out: a value takes no room once nothing reads it");
    case StmtKind::Function: refuse("a function inside another", "define it outside, under `@triton.jit`");
    case StmtKind::Assign:
      if (stmt.items.size() > 2) refuse("a chained assignment", "assign to each name on a line of its own");
      [[fallthrough]];
    case StmtKind::Augmented:
    case StmtKind::Annotated: return checkTarget(*stmt.items[1]);
    case StmtKind::For: {
      const Expr& iterable = *stmt.items[1];
      const std::string_view callee = iterable.kind == ExprKind::Call ? lastWordOf(iterable) : "";
      if (callee.ends_with("range") && stmt.items[0]->kind == ExprKind::Name) return;
      refuse("a `for` over anything but a range", "write `for i in tl.static_range(len(items))`, and use `items[i]`");
    }
    default: return;
  }
}

}  // namespace despina::frontend::portability
