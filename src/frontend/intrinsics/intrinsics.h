#pragma once

#include <initializer_list>
#include <span>

#include "frontend/interpreter.h"
#include "frontend/prelude.h"

// The builtins that the language cannot write in itself. Their parameters, defaults and documentation are in prelude/.

namespace despina::frontend {

/// One call of an intrinsic. Its accessors take a parameter's name, and refuse a wrong argument in the author's terms.
class Call {
 public:
  Call(Interpreter& interpreter, const prelude::Entry& callee, Variables arguments)
      : interpreter(interpreter), emit(interpreter.emit), callee_(callee), arguments_(std::move(arguments)) {}

  Interpreter& interpreter;
  Emitter& emit;

  const Value& operator[](std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  Tensor pointer(std::string_view name) const;
  int64_t integer(std::string_view name) const { return integer(name, (*this)[name]); }
  /// One integer or a tuple of them; of a `*parameter`, also several.
  std::vector<int64_t> integers(std::string_view name) const;
  Shape shape(std::string_view name) const;
  /// A negative one counts from the end.
  int axis(std::string_view name, const Shape& shape) const;
  bool flag(std::string_view name) const;
  std::string text(std::string_view name) const;
  KernelType dtype(std::string_view name) const { return dtype(name, (*this)[name]); }
  KernelType dtype(std::string_view name, const Value& value) const;
  /// The position of the argument among `words`. None counts as the first.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> words) const;
  /// The items of a tuple, or else the value alone.
  Values several(std::string_view name) const;

  /// "`axis` of tl.sum must be <wanted>, not <found>"
  [[noreturn]] void refuse(std::string_view name, std::string_view wanted, const Value& found) const;
  std::string name() const { return callee_.displayName(); }

 private:
  int64_t integer(std::string_view name, const Value& value) const;

  const prelude::Entry& callee_;
  Variables arguments_;
};

struct NamedIntrinsic {
  std::string_view name;
  Intrinsic intrinsic;
};
using IntrinsicTable = std::span<const NamedIntrinsic>;

IntrinsicTable pythonIntrinsics();
IntrinsicTable compileTimeIntrinsics();
IntrinsicTable shapeIntrinsics();
IntrinsicTable elementwiseIntrinsics();
IntrinsicTable tileIntrinsics();
IntrinsicTable memoryIntrinsics();
IntrinsicTable debuggingIntrinsics();

/// Null if the name is written in the language.
Intrinsic findIntrinsic(std::string_view space, std::string_view name);

Value setBreakpoint(Call& call);
Value makeSlice(Call& call);
/// `range` and its relatives, from their one to three bounds.
Value makeRange(Call& call, Composite::Kind kind, int64_t stages);

}  // namespace despina::frontend
