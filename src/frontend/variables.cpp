#include "frontend/variables.h"

#include <algorithm>
#include <deque>
#include <span>

namespace despina::frontend {
namespace {

using syntax::ExprKind;
using syntax::StmtKind;

Names sortedOnce(Names names) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void collectTargets(const syntax::Expr& target, Names& names) {
  const syntax::Expr* root = &target;
  while (root->kind == ExprKind::Attribute || root->kind == ExprKind::Subscript) root = root->items[0];
  if (root->kind == ExprKind::Name) return names.push_back(root->text);
  if (root->kind != ExprKind::Tuple && root->kind != ExprKind::List && root->kind != ExprKind::Starred) return;
  for (const syntax::Expr* part : root->items) collectTargets(*part, names);
}

void collectNamed(const syntax::Expr* root, Names& names) {
  for (std::vector<const syntax::Expr*> pending = {root}; !pending.empty();) {
    const syntax::Expr* expr = pending.back();
    pending.pop_back();
    if (!expr) continue;
    if (expr->kind == ExprKind::Walrus) names.push_back((*expr)[0].text);
    pending.insert(pending.end(), expr->items.begin(), expr->items.end());
  }
}

/// The variables that an expression may be, or may hold as its items.
void collectBare(const syntax::Expr& expr, Names& names) {
  if (expr.kind == ExprKind::Name) return names.push_back(expr.text);
  const bool holds = expr.kind == ExprKind::Tuple || expr.kind == ExprKind::List || expr.kind == ExprKind::Starred;
  if (!holds && expr.kind != ExprKind::Conditional) return;
  for (const syntax::Expr* part : std::span(expr.items).subspan(holds ? 0 : 1)) collectBare(*part, names);
}

/// The variables of the loops around a statement, innermost first.
struct LoopVariable {
  std::string_view name;
  const LoopVariable* outer;
};

void collectReads(const syntax::Expr* root, const LoopVariable* loops, Names& names) {
  for (std::vector<const syntax::Expr*> pending = {root}; !pending.empty();) {
    const syntax::Expr* expr = pending.back();
    pending.pop_back();
    if (!expr) continue;
    pending.insert(pending.end(), expr->items.begin(), expr->items.end());
    if (expr->kind != ExprKind::Name) continue;
    const LoopVariable* loop = loops;
    while (loop && loop->name != expr->text) loop = loop->outer;
    if (!loop) names.push_back(expr->text);
  }
}

}  // namespace

bool isAmong(const Names& names, std::string_view name) { return std::binary_search(names.begin(), names.end(), name); }

Names assignedNames(const syntax::Stmt& outermost) {
  Names names;
  for (syntax::Suite pending = {&outermost}; !pending.empty();) {
    const syntax::Stmt& stmt = *pending.back();
    pending.pop_back();
    if (stmt.kind == StmtKind::Function) {
      names.push_back(stmt.name);
      continue;
    }
    for (const syntax::Expr* item : stmt.items) collectNamed(item, names);
    if (stmt.kind == StmtKind::For || stmt.kind == StmtKind::Delete) collectTargets(*stmt.items[0], names);
    if (stmt.kind == StmtKind::Augmented || stmt.kind == StmtKind::Annotated) collectTargets(*stmt.items[1], names);
    for (size_t i = 1; stmt.kind == StmtKind::Assign && i < stmt.items.size(); ++i)
      collectTargets(*stmt.items[i], names);
    pending.insert(pending.end(), stmt.body.begin(), stmt.body.end());
    pending.insert(pending.end(), stmt.orElse.begin(), stmt.orElse.end());
  }
  return sortedOnce(std::move(names));
}

Names namesAssignedIn(const syntax::Expr& expr) {
  Names names;
  collectNamed(&expr, names);
  return sortedOnce(std::move(names));
}

bool mayHaveAlias(const syntax::Stmt& function, const syntax::Expr& variable) {
  Names shared;
  for (const syntax::Expr* parameter : function.items) shared.push_back(parameter->text);
  syntax::Suite pending = function.body;
  std::erase_if(pending, [&](const syntax::Stmt* stmt) { return stmt->range.begin > variable.range.begin; });
  while (!pending.empty()) {
    const syntax::Stmt& stmt = *pending.back();
    pending.pop_back();
    if (stmt.kind == StmtKind::For) collectBare(*stmt.items[0], shared);
    if ((stmt.kind == StmtKind::Assign || stmt.kind == StmtKind::Annotated) && stmt.items[0]) {
      const auto targets = std::span(stmt.items).subspan(1, stmt.kind == StmtKind::Assign ? stmt.items.size() - 1 : 1);
      const size_t before = shared.size();
      // Assigning a variable to part of a tile copies it.
      if (targets.size() > 1 || targets[0]->kind != ExprKind::Subscript) collectBare(*stmt.items[0], shared);
      if (targets.size() > 1 || shared.size() > before) {
        for (const syntax::Expr* target : targets) collectBare(*target, shared);
      }
    }
    pending.insert(pending.end(), stmt.body.begin(), stmt.body.end());
    pending.insert(pending.end(), stmt.orElse.begin(), stmt.orElse.end());
  }
  return std::find(shared.begin(), shared.end(), variable.text) != shared.end();
}

Names namesReadOutsideTheirLoops(const syntax::Stmt& function) {
  Names names;
  std::deque<LoopVariable> variables;
  for (std::vector<std::pair<const syntax::Stmt*, const LoopVariable*>> pending = {{&function, nullptr}};
       !pending.empty();) {
    auto [stmt, loops] = pending.back();
    pending.pop_back();
    if (stmt->kind == StmtKind::For) {
      collectReads(stmt->items[1], loops, names);
      loops = &variables.emplace_back(LoopVariable{stmt->items[0]->text, loops});
    } else {
      const size_t values = stmt->kind == StmtKind::Assign ? 1 : stmt->items.size();
      for (size_t i = 0; i < values; ++i) collectReads(stmt->items[i], loops, names);
    }
    for (const syntax::Suite* suite : {&stmt->body, &stmt->orElse}) {
      for (const syntax::Stmt* inner : *suite) pending.emplace_back(inner, loops);
    }
  }
  return sortedOnce(std::move(names));
}

}  // namespace despina::frontend
