#pragma once

#include <span>

#include "frontend/frontend.h"
#include "frontend/value.h"
#include "ir/builder.h"
#include "syntax/ast.h"

namespace despina::frontend {

/// Builds IR from the language's values: it knows Triton's rules for converting, promoting and broadcasting them.
/// Where a method takes a Value, a compile-time number will do as well as a tensor.
class Emitter {
 public:
  Emitter(ir::Function& fn, const Options& options) : builder(fn), options(options) {}

  ir::Builder builder;
  const Options& options;
  /// Set inside a function that is applied to single elements. There both sides of every branch are computed and then
  /// selected between, so nothing may have an effect.
  bool elementwise = false;
  /// There, the shape of the tiles that stand for single elements, which is empty in a combining function; and the
  /// conditions round the code, each with the value that it has on this side.
  Shape lanes;
  std::vector<std::pair<Tensor, bool>> laneConditions;
  /// As in Translation.
  std::set<ir::OpId> loadsWithoutOther;
  std::vector<Diagnostic> warnings;

  ir::Function& fn() const { return builder.fn; }
  Tensor emit(ir::OpKind kind, ir::Values operands, KernelType type, ir::Attributes attributes = {});
  /// Refuses `what` in a function on single elements.
  void requireWholeTiles(std::string_view what) const;
  /// At the place that is being compiled, and only once for it.
  void warn(std::string name, std::string_view message, std::string hint);

  // ---- Conversions (emitter.cpp)

  /// A number takes the first of int32, uint32, int64 and uint64, or of float32 and float64, that can hold it.
  Tensor tensor(const Value& value);
  /// A number in any type and shape. Integers wrap.
  Tensor constant(const Value& number, const KernelType& type);
  Tensor zero(const KernelType& type) { return emit(ir::OpKind::Constant, {}, type); }
  /// The value with its constant scalars turned back into compile-time numbers. `n = 4` makes a run-time int32, as in
  /// Triton, yet `tl.arange(0, n)` need not be refused.
  Value known(const Value& value) const;
  /// Keeps the value's shape, whatever that of `element`.
  Tensor cast(const Value& value, const KernelType& element, ir::CastAttributes how = {});
  Tensor cast(const Value& value, DType dtype, ir::CastAttributes how = {}) {
    return cast(value, scalarType(dtype), how);
  }
  Tensor bitcast(const Value& value, const KernelType& element);
  Tensor truth(const Value& value) { return cast(value, DType::I1); }
  Tensor broadcast(const Tensor& tensor, const Shape& shape);
  Tensor reshape(const Tensor& tensor, const Shape& shape);
  Tensor view(const Tensor& tensor, const Shape& shape, std::vector<int> axes);
  /// Casts, then broadcasts.
  Tensor convert(const Value& value, const KernelType& type, ir::CastAttributes how = {});

  // ---- Element-wise operations (arithmetic.cpp)

  Tensor binary(syntax::Operator op, const Value& left, const Value& right);
  Tensor unary(syntax::Operator op, const Tensor& operand);
  /// An IR operation on operands that are promoted to one type and broadcast to one shape.
  Tensor arithmetic(ir::OpKind kind, const Values& operands, const ir::Attributes& attributes = {});
  Tensor select(const Value& condition, const Value& ifTrue, const Value& ifFalse);

 private:
  /// A float operation on constant scalars, as a constant; anything else as it is.
  Tensor folded(const Tensor& result);
  Tensor apply(ir::OpKind kind, const Values& operands, DType dtype, const ir::Attributes& attributes = {});
  Tensor compare(syntax::Operator op, const Tensor& left, const Tensor& right);
  Tensor offset(syntax::Operator op, const Value& left, const Value& right);
  Tensor shiftRight(const Value& left, const Value& right);
};

/// The type that `tensor` would give the value.
KernelType typeOf(const Value& value);
/// The shape that all broadcast to.
Shape commonShape(std::span<const Value> values);
/// Refuses sizes below 1, and tiles past the limits.
void requireValidShape(const Shape& shape);
/// The type in which two tensors meet. Division has no 16-bit floats, and does not mix signed with unsigned.
DType promoteTypes(DType left, DType right, bool divides = false);
/// The same where an operand may be a compile-time number, which takes the tensor's type unless it is of a higher kind
/// (bool, integer, float).
DType promote(const Value& left, const Value& right, bool divides = false);
/// Whether a compile-time number can be held in `dtype` without a change of kind or range.
bool fits(const Value& number, DType dtype);

}  // namespace despina::frontend
