#include "frontend/file/classes.h"

#include <algorithm>

#include "frontend/constant_operators.h"

namespace despina::frontend::file {
namespace {

using ClassKind = Scope::Kind;

std::optional<ClassKind> kindOfBase(std::string_view name) {
  if (name == "object") return ClassKind::Class;
  if (name == "typing.NamedTuple" || name == "NamedTuple") return ClassKind::NamedTuple;
  if (name == "enum.Enum") return ClassKind::Enum;
  if (name == "enum.Flag") return ClassKind::Flag;
  if (name == "enum.IntEnum" || name == "enum.IntFlag") return ClassKind::IntEnum;
  return std::nullopt;
}

bool hasOption(const syntax::Expr& decorator, std::string_view option, syntax::ExprKind value) {
  return std::any_of(decorator.items.begin(), decorator.items.end(), [&](const syntax::Expr* argument) {
    return argument->kind == syntax::ExprKind::Keyword && argument->text == option && (*argument)[0].kind == value;
  });
}

/// Whether a class takes part in making its instances or in finding their attributes.
bool hasHooks(const Scope& type) {
  const auto hooks = {"__new__",           "__post_init__", "__getattr__",  "__getattribute__", "__setattr__",
                      "__init_subclass__", "__get__",       "__set_name__", "__class_getitem__"};
  return std::any_of(hooks.begin(), hooks.end(), [&](const char* hook) { return type.bindings.contains(hook); });
}

/// Turns the values into members, in the order of their definition. A second name for a value is an alias.
bool makeMembers(Scope& type) {
  std::vector<Member*> members;
  for (const syntax::Stmt* stmt : type.definition->body) {
    if (stmt->kind == syntax::StmtKind::Expression || stmt->kind == syntax::StmtKind::Pass) continue;
    if (stmt->kind == syntax::StmtKind::Function && !stmt->name.starts_with('_')) continue;
    if (stmt->kind != syntax::StmtKind::Assign || stmt->items.size() != 2) return false;
    const auto found = type.bindings.find(stmt->items[1]->text);
    if (found == type.bindings.end() || found->second.obstacle || found->first.starts_with('_')) return false;
    Constant& value = found->second.value;
    type.project.stepsTaken += std::ssize(members);
    const auto hasValue = [&](const Member* other) {
      return areEqual(fromConstant(other->value), fromConstant(value));
    };
    auto member = std::find_if(members.begin(), members.end(), hasValue);
    if (member == members.end()) member = members.insert(member, &type.project.make<Member>(type, found->first, value));
    value = type.kind == ClassKind::IntEnum ? Constant{value.value, borrow(**member)} : Constant{borrow(**member)};
  }
  return true;
}

}  // namespace

Decoration decorationNamed(std::string_view name) {
  const std::string_view word = name.substr(name.rfind('.') + 1);  // npos wraps to 0
  // Libraries pass the language on under their own names.
  if (word == name || name.find("triton") != std::string_view::npos || name.starts_with("despina.")) {
    if (word == "jit") return Decoration::Jit;
    if (word == "aggregate" || word == "_aggregate") return Decoration::Aggregate;
    if (word == "constexpr_function" || word == "builtin" || word == "extern" || word == "must_use_result") {
      return Decoration::Transparent;
    }
  }
  if (name == "staticmethod" || name == "property" || name == "functools.cache" || name == "functools.lru_cache") {
    return Decoration::Transparent;
  }
  return name == "dataclasses.dataclass" ? Decoration::Dataclass : Decoration::Unknown;
}

bool beginClass(Scope& type, const ClassHeading& heading) {
  if (heading.bases.size() > 1 || heading.decorators.size() > 1) return false;
  const std::optional<ClassKind> inherited =
      heading.bases.empty() || type.base ? ClassKind::Class : kindOfBase(heading.bases[0]);
  if (!inherited) return false;
  type.kind = *inherited;
  type.isSealed = type.kind != ClassKind::Class;
  if (!heading.decorators.empty()) {
    const syntax::Expr& decorator = *type.definition->decorators[0];
    const Decoration decoration = decorationNamed(heading.decorators[0]);
    if (type.kind != ClassKind::Class || hasOption(decorator, "eq", syntax::ExprKind::False)) return false;
    if (decoration != Decoration::Aggregate && decoration != Decoration::Dataclass) return false;
    type.kind = decoration == Decoration::Aggregate ? ClassKind::Aggregate : ClassKind::Dataclass;
    type.isSealed = decoration == Decoration::Aggregate || hasOption(decorator, "frozen", syntax::ExprKind::True);
  }
  return !type.base || type.base->kind == type.kind;
}

bool finishClass(Scope& type) {
  if (hasHooks(type)) return false;
  if (type.isEnum()) return makeMembers(type);
  std::vector<std::string>& fields = type.recordFields.emplace();
  if (type.base) fields = type.base->recordFields.value_or(fields);
  // The annotations of a plain class say nothing of its instances, unless `__init__` assigns them.
  if (type.kind == ClassKind::Class && !type.member("__init__")) return true;
  for (const syntax::Stmt* stmt : type.definition->body) {
    if (stmt->kind != syntax::StmtKind::Annotated) continue;
    const std::string_view annotation = type.syntax->text(stmt->items[2]->range);
    if (annotation.find("ClassVar") != std::string_view::npos) continue;
    if (annotation.find("InitVar") != std::string_view::npos || annotation.ends_with("KW_ONLY")) return false;
    const std::string& field = stmt->items[1]->text;
    if (std::find(fields.begin(), fields.end(), field) == fields.end()) fields.push_back(field);
  }
  return true;
}

}  // namespace despina::frontend::file
