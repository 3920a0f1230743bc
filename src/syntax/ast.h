#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace despina::syntax {

// clang-format off
enum class Operator : uint8_t {
  Add, Subtract, Multiply, MatMul, Divide, FloorDivide, Modulo, Power, ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Is, IsNot, In, NotIn,
  And, Or, Not, Negate, Plus, Invert,
};
// clang-format on

/// The operator as it is written.
std::string_view toString(Operator op);

/// Each kind lists what its node holds. A part marked `?` is null when it is left out.
enum class ExprKind : uint8_t {
  Name,       ///< text
  Integer,    ///< text: the digits, with any base prefix and no underscores
  Float,      ///< text, with no underscores
  Imaginary,  ///< text
  String,     ///< text: the decoded contents
  Bytes,      ///< text
  True,
  False,
  None,
  Ellipsis,
  FString,        ///< items: strings and fields
  Field,          ///< items: value, format specification?; text: the conversion letter
  Tuple,          ///< items
  List,           ///< items
  Set,            ///< items
  Dict,           ///< items: pairs, and double-starred mappings
  Pair,           ///< items: key, value
  Attribute,      ///< items: object; text: the name
  Subscript,      ///< items: object, index
  Slice,          ///< items: start?, stop?, step?
  Call,           ///< items: callee, arguments...
  Keyword,        ///< items: value; text: the name
  Starred,        ///< items: value
  DoubleStarred,  ///< items: value
  Unary,          ///< op; items: operand
  Binary,         ///< op, which may be `and` or `or`; items: left, right
  Compare,        ///< items: first operand, links...
  Link,           ///< op; items: the next operand of a comparison
  Conditional,    ///< items: condition, then, else
  Walrus,         ///< items: target, value
  Lambda,         ///< items: body, parameters...
  Parameter,      ///< text; passing; items: annotation?, default?
  Comprehension,  ///< items: element, clauses...; text: the opening bracket
  Clause,         ///< items: target, iterable, conditions...
  Await,          ///< items: value
  Yield,          ///< items: value?
  Alias,          ///< text: an imported dotted name; items: the name after `as`?
};

/// How arguments reach a parameter.
enum class Passing : uint8_t { Either, PositionOnly, KeywordOnly, ExtraPositional, ExtraKeywords };

struct Expr {
  ExprKind kind;
  Operator op = Operator::Add;
  Passing passing = Passing::Either;
  SourceRange range;
  std::string text;
  std::vector<const Expr*> items;

  const Expr& operator[](size_t index) const { return *items[index]; }
};

enum class StmtKind : uint8_t {
  Expression,  ///< items: value
  Assign,      ///< items: value, targets...
  Augmented,   ///< op; items: value, target
  Annotated,   ///< items: value?, target, annotation
  Return,      ///< items: value?
  Assert,      ///< items: condition, message?
  Raise,       ///< items: exception?, cause?
  Delete,      ///< items: targets
  Pass,
  Break,
  Continue,
  Global,      ///< items: names; also `nonlocal`
  Import,      ///< items: aliases
  ImportFrom,  ///< name: the module, with any leading dots; items: aliases
  TypeAlias,   ///< name; items: value
  If,          ///< items: condition; body; orElse
  While,       ///< items: condition; body; orElse
  For,         ///< items: target, iterable; body; orElse
  With,        ///< items: for each manager, its value and its target?; body
  Try,         ///< body; orElse: its clauses
  Match,       ///< items: subject; body: its clauses
  Clause,      ///< name: `except`, `else`, `finally` or `case`; items; body
  Function,    ///< name; decorators; items: parameters; body
  Class,       ///< name; decorators; items: bases; body
};

struct Stmt;
using Suite = std::vector<const Stmt*>;

struct Stmt {
  StmtKind kind;
  Operator op = Operator::Add;
  bool isAsync = false;
  SourceRange range;  ///< of a compound statement, just its heading
  std::string name;
  std::vector<const Expr*> items;
  std::vector<const Expr*> decorators;
  Suite body;
  Suite orElse;
};

/// A parsed source text. It owns its nodes, which never move.
struct Module {
  std::shared_ptr<const SourceFile> source;
  Suite body;
  std::deque<Expr> expressions;
  std::deque<Stmt> statements;

  std::string_view text(SourceRange range) const {
    return std::string_view(source->text).substr(range.begin, range.end - range.begin);
  }
};

}  // namespace despina::syntax
