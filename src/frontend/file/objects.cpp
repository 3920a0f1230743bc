#include "frontend/file/objects.h"

#include <algorithm>

#include "frontend/constant_operators.h"
#include "frontend/file/library.h"

namespace despina::frontend::file {
namespace {

[[noreturn]] void refuseName(std::string_view name, const Obstacle& obstacle) {
  const SourceExcerpt where = obstacle.source->excerpt(obstacle.range);
  throw Error(Diagnostic{
      .name = "unknown-value",
      .message = format("the value of `{}` depends on running line {} of {}", name, where.line, where.file),
      .notes = {
          {obstacle.cause, where},
          {"a kernel file is read without being run; assign the value plainly, or pass it as a `tl.constexpr`"}}});
}

/// Calls `visit` with every pointer to an object in a value.
void forEachObject(Constant& value, const std::function<void(HostPointer&)>& visit) {
  if (auto* host = std::get_if<HostPointer>(&value.value)) visit(*host);
  if (auto* sequence = std::get_if<Sequence>(&value.value); sequence && sequence->type) visit(sequence->type);
  if (value.origin) visit(value.origin);
  forEachPart(value, [&](Constant& part) { forEachObject(part, visit); });
}

bool isMutableCollection(const Constant& value) {
  const auto* sequence = std::get_if<Sequence>(&value.value);
  if (!sequence) return std::holds_alternative<Mapping>(value.value);
  return sequence->type ? !objectAs<Scope>(sequence->type)->isSealed : sequence->kind != Sequence::Kind::Tuple;
}

void giveStorage(Project& project, Constant& value, HostPointer& storage) {
  if (!value.origin && isMutableCollection(value)) {
    if (!storage) storage = borrow(project.make<Storage>(project));
    value.origin = storage;
  }
  forEachPart(value, [&](Constant& part) { giveStorage(project, part, storage); });
}

const Member* memberIn(const Constant& value) {
  return value.origin ? objectAs<Member>(value.origin) : objectAs<Member>(value);
}

}  // namespace

bool isOfTheLanguage(const Binding& binding) {
  const std::string_view root = std::string_view(binding.imported).substr(0, binding.imported.find('.'));
  return root == "triton" || root == "despina";
}

Constant Project::lend(std::string_view name, const Binding& binding) const {
  if (binding.obstacle && !binding.imported.empty()) {
    fail("unknown-value", format("a kernel file cannot use `{}`, which it imports from outside", name),
         "only the language, `math` and the files of this one's folder or package can be imported without running "
         "Python");
  }
  if (binding.obstacle) refuseName(name, *binding.obstacle);
  Constant value = binding.value;
  forEachObject(value, [&](HostPointer& host) {
    if (const auto* storage = objectAs<Storage>(host); storage && storage->escaped) refuseName(name, *storage->escaped);
    host = HostPointer(shared_from_this(), host.get());
  });
  return value;
}

Constant Project::adopt(Constant value) {
  forEachObject(value, [](HostPointer& host) {
    const auto* object = objectAs<Object>(host);
    if (!object) fail("not-constant", format("a kernel file cannot keep {} in a variable", host->describe()));
    host = borrow(*object);
  });
  HostPointer storage;
  giveStorage(*this, value, storage);
  return value;
}

std::optional<Host::Answer> Object::apply(std::string_view operation, const std::vector<Constant>& operands) const {
  return applyToText(operation, operands);
}

std::string Scope::describe() const {
  return definition ? format("class '{}'", definition->name) : format("the file '{}'", syntax->source->path);
}

std::vector<std::string> Scope::names() const {
  std::vector<std::string> names;
  names.reserve(bindings.size());
  for (const auto& [name, binding] : bindings) names.push_back(name);
  return names;
}

const Binding* Scope::member(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->base) {
    if (const auto found = scope->bindings.find(name); found != scope->bindings.end()) return &found->second;
  }
  return nullptr;
}

std::optional<Constant> Scope::attribute(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->base) {
    if (const auto found = scope->bindings.find(name); found != scope->bindings.end()) {
      return project.lend(name, found->second);
    }
    if (scope->opened) refuseName(name, *scope->opened);
  }
  if (isOfTheLibrary) fail("unknown-value", format("only Python knows `{}` of {}", name, syntax->source->path));
  return std::nullopt;
}

std::optional<Constant> Scope::lookUp(std::string_view name) const {
  if (bindings.contains(name)) return attribute(name);
  if (module) return module->lookUp(name);
  // Even a builtin may have been replaced. No library exports a `range` that a `for` of a kernel could use.
  if (opened && name != "range") refuseName(name, *opened);
  return project.builtins && project.builtins->member(name) ? project.builtins->attribute(name) : std::nullopt;
}

std::optional<Host::Answer> Scope::apply(std::string_view operation, const std::vector<Constant>& operands) const {
  if (operation != "isinstance" && operation != "issubclass") return Object::apply(operation, operands);
  const Scope* type = operation == "issubclass" ? objectAs<Scope>(operands[0]) : nullptr;
  if (const Member* constant = memberIn(operands[0])) type = &constant->type;
  while (type && type != this) type = type->base;
  return Answer{{type != nullptr}};
}

std::optional<Constant> Definition::defaultOf(std::string_view parameter) const {
  const auto found = defaults.find(parameter);
  return found == defaults.end() ? std::nullopt : std::optional(project.lend(parameter, found->second));
}

std::optional<FunctionSource> Definition::source() const {
  const SourceFile& file = *module.syntax->source;
  const size_t begin = file.text.rfind('\n', stmt.range.begin) + 1;  // npos wraps to 0
  const syntax::Stmt* last = &stmt;
  while (!last->body.empty()) last = last->orElse.empty() ? last->body.back() : last->orElse.back();
  const size_t end = std::min(file.text.find('\n', last->range.end), file.text.size());
  return FunctionSource{file.path, file.text.substr(begin, end - begin), file.excerpt(stmt.range).line, isJit,
                        bindingOf(stmt)};
}

std::optional<Constant> Member::attribute(std::string_view wanted) const {
  if (wanted == "name") return Constant{name};
  return wanted == "value" ? std::optional(project.lend(name, {value})) : std::nullopt;
}

/// What is left to the compiler is right for an IntEnum's number, and for any other member is identity or an error.
std::optional<Host::Answer> Member::apply(std::string_view operation, const std::vector<Constant>& /*operands*/) const {
  if (operation == "bool") return Answer{{type.kind == Scope::Kind::Enum || isTrue(fromConstant(value))}};
  if (operation == "str" || operation == "repr" || operation == "format") {
    fail("unknown-value", format("the text of {} depends on the version of Python", describe()), "use its `name`");
  }
  return std::nullopt;
}

}  // namespace despina::frontend::file
