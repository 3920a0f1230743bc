#pragma once

#include <filesystem>
#include <map>
#include <tuple>

#include "frontend/function.h"

// The objects of kernel files. A file's statements are followed in order, as Python would run them on importing it,
// but only as far as the compiler can compute them (reader.cpp). Whatever any other statement may assign or change has
// no value from then on (effects.cpp), so that a kernel either sees what Python would show it, or is refused.
//
// Once a file is read, nothing here changes, and any thread may look at it.

namespace despina::frontend::file {

class Project;
class Scope;

/// A statement that was not followed, and why.
struct Obstacle {
  std::shared_ptr<const SourceFile> source;
  SourceRange range;
  std::string cause;
};
using ObstaclePointer = std::shared_ptr<const Obstacle>;

/// What a name stands for: a value, or the obstacle that leaves it without one.
struct Binding {
  Constant value;
  ObstaclePointer obstacle;
  /// The dotted name that was imported, if it is not that of one of the files.
  std::string imported;
  /// Importing a submodule has made it an attribute of its package.
  bool isSubmodule = false;
};

/// What code that is not followed does with an object, or with the attribute of it that `path` leads to.
struct Use {
  enum class Kind : uint8_t {
    Read,    ///< takes items out of it
    Escape,  ///< calls it or passes it on, so that anything may become of it
    Store,   ///< assigns the last attribute of the path
  };

  Kind kind = Kind::Escape;
  std::vector<std::string_view> path;

  bool operator<(const Use& other) const { return std::tie(kind, path) < std::tie(other.kind, other.path); }
};

class Object : public Host {
 public:
  explicit Object(Project& project) : project(project) {}

  bool isFixed() const override { return true; }
  std::optional<Answer> apply(std::string_view operation, const std::vector<Constant>& operands) const override;

  Project& project;
  /// The first statement that may have done anything with this.
  ObstaclePointer escaped;
};

/// The object as a T, or null. The pointer is not const, as reading a file changes its objects.
template <typename T>
T* objectAs(const HostPointer& host) {
  return dynamic_cast<T*>(const_cast<Host*>(host.get()));
}

template <typename T>
T* objectAs(const Constant& constant) {
  const auto* host = std::get_if<HostPointer>(&constant.value);
  return host ? objectAs<T>(*host) : nullptr;
}

/// The origin of the lists, sets, dictionaries and instances that one statement has made. It goes with them through
/// every alias, and stands for their identity.
class Storage final : public Object {
 public:
  using Object::Object;
  std::string describe() const override { return "a collection"; }
};

/// A module or a class.
class Scope final : public Object {
 public:
  enum class Kind : uint8_t { Module, Class, Dataclass, Aggregate, NamedTuple, Enum, Flag, IntEnum };

  Scope(Project& project, std::shared_ptr<const syntax::Module> syntax) : Object(project), syntax(std::move(syntax)) {}

  std::string describe() const override;
  std::vector<std::string> names() const override;
  std::optional<Constant> attribute(std::string_view name) const override;
  std::optional<Constant> lookUp(std::string_view name) const override;
  std::optional<Constant> defaultOf(std::string_view field) const override { return attribute(field); }
  std::optional<std::vector<std::string>> fields() const override { return recordFields; }
  bool isNamedTupleClass() const override { return kind == Kind::NamedTuple; }
  std::optional<Answer> apply(std::string_view operation, const std::vector<Constant>& operands) const override;

  /// Here or in a base class; null if neither has it.
  const Binding* member(std::string_view name) const;
  /// The scope in which code that is written here finds a name.
  Scope& holderOf(std::string_view name) { return module && !bindings.contains(name) ? *module : *this; }
  bool isEnum() const { return kind >= Kind::Enum; }

  const std::shared_ptr<const syntax::Module> syntax;
  Kind kind = Kind::Module;
  std::map<std::string, Binding, std::less<>> bindings;
  /// It is one of library.h's, which have only part of what Python's have.
  bool isOfTheLibrary = false;
  /// A statement that may have bound any name at all.
  ObstaclePointer opened;
  /// The first of a module's statements that may have raised an exception.
  ObstaclePointer mayRaise;

  // A function that has escaped may be called at any later time, so its effects apply to later values too.
  std::map<std::string, ObstaclePointer, std::less<>> assignedLater;
  std::map<std::string, std::map<Use, ObstaclePointer>, std::less<>> usedLater;
  ObstaclePointer anyAssignedLater;

  // Of a class.
  const syntax::Stmt* definition = nullptr;
  Scope* module = nullptr;
  Scope* base = nullptr;
  std::optional<std::vector<std::string>> recordFields;
  /// Neither it nor its instances are changed by those who use them.
  bool isSealed = false;
};

/// A function.
class Definition final : public Object {
 public:
  Definition(Scope& module, const syntax::Stmt& stmt) : Object(module.project), module(module), stmt(stmt) {}

  std::string describe() const override { return format("function '{}'", stmt.name); }
  std::vector<std::string> names() const override { return module.names(); }
  std::optional<Constant> lookUp(std::string_view name) const override { return module.lookUp(name); }
  std::optional<Constant> defaultOf(std::string_view parameter) const override;
  std::optional<FunctionSource> source() const override;

  Scope& module;
  const syntax::Stmt& stmt;
  bool isJit = false;
  std::map<std::string_view, Binding> defaults;
};

/// A member of an enumeration.
class Member final : public Object {
 public:
  Member(Scope& type, std::string name, Constant value)
      : Object(type.project), type(type), name(std::move(name)), value(std::move(value)) {}

  std::string describe() const override { return format("`{}.{}`", type.definition->name, name); }
  std::optional<Constant> attribute(std::string_view wanted) const override;
  std::optional<Answer> apply(std::string_view operation, const std::vector<Constant>& operands) const override;

  Scope& type;
  std::string name;
  Constant value;
};

/// The files that one kernel file has led to. It owns their objects, which point at each other without owning.
class Project : public std::enable_shared_from_this<Project> {
 public:
  template <typename T, typename... Arguments>
  T& make(Arguments&&... arguments) {
    return static_cast<T&>(*objects_.emplace_back(std::make_unique<T>(std::forward<Arguments>(arguments)...)));
  }

  /// A value for the compiler, whose objects keep the project alive. Throws Error if `name` has none.
  Constant lend(std::string_view name, const Binding& binding) const;
  /// The inverse, for a value that is to be kept here. Its new collections get a Storage.
  Constant adopt(Constant value);

  /// Where absolute imports are looked for, before the packages that hold it.
  std::filesystem::path folder;
  std::map<std::filesystem::path, Scope*> modules;
  Scope* builtins = nullptr;
  Scope* packaging = nullptr;  ///< once it is imported
  /// The first file, and its `jit` functions.
  Scope* root = nullptr;
  std::map<std::string, Binding, std::less<>> kernels;
  std::vector<std::string> kernelNames;  ///< in order
  int importDepth = 0;
  int64_t stepsTaken = 0;

 private:
  std::vector<std::unique_ptr<Object>> objects_;
};

/// A pointer that owns nothing.
inline HostPointer borrow(const Object& object) { return {HostPointer(), &object}; }

/// Calls `visit` with each item, key and value of a collection.
template <typename AnyConstant, typename Visit>
void forEachPart(AnyConstant& whole, const Visit& visit) {
  if (auto* sequence = std::get_if<Sequence>(&whole.value)) {
    for (auto& item : sequence->items) visit(item);
  } else if (auto* mapping = std::get_if<Mapping>(&whole.value)) {
    for (auto& key : mapping->keys) visit(key);
    for (auto& value : mapping->values) visit(value);
  }
}

/// Whether a binding is an import of Triton or of something in it.
bool isOfTheLanguage(const Binding& binding);

}  // namespace despina::frontend::file
