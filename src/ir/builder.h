#pragma once

#include <functional>
#include <vector>

#include "ir/function.h"

namespace despina::ir {

/// Appends operations to the end of a block, working out their result types. It neither checks nor simplifies.
/// A pass that inserts in the middle takes the block's list of operations and appends them again, with its own between.
class Builder {
 public:
  explicit Builder(Function& fn, BlockId block = Function::body(), LocationId location = kNowhere)
      : fn(fn), block(block), location(location) {}

  Function& fn;
  BlockId block;
  LocationId location;

  /// A builder for another block, at the same source location.
  Builder at(BlockId other) const { return Builder(fn, other, location); }

  void append(OpId id) { fn.block(block).ops.push_back(id); }
  OpId create(OpKind kind, Values operands, const std::vector<Type>& resultTypes, Attributes attributes = {},
              std::vector<BlockId> regions = {});
  /// An operation with one result.
  ValueId emit(OpKind kind, Values operands, Type type, Attributes attributes = {});

  ValueId constant(Type type, uint64_t bits);
  ValueId integer(Type type, int64_t value);
  ValueId floating(Type type, double value);
  ValueId boolean(bool value, Shape shape = {}) { return integer({DType::I1, std::move(shape)}, value); }
  ValueId iota(int64_t size, DType dtype = DType::I32) { return emit(OpKind::Iota, {}, {dtype, {size}}); }

  /// Arithmetic and comparisons.
  ValueId unary(OpKind kind, ValueId operand, Attributes attributes = {});
  ValueId binary(OpKind kind, ValueId left, ValueId right, Attributes attributes = {});
  ValueId select(ValueId condition, ValueId ifTrue, ValueId ifFalse);
  ValueId offset(ValueId pointer, ValueId index, int scale);
  /// These, like the shape operations below, give back their operand when nothing would change.
  ValueId cast(ValueId value, DType dtype, Rounding rounding = Rounding::NearestEven);
  ValueId bitcast(ValueId value, DType dtype);

  ValueId view(ValueId value, Shape shape, std::vector<int> axes);
  /// NumPy's broadcasting, in which the last axes line up.
  ValueId broadcast(ValueId value, Shape shape);
  ValueId reshape(ValueId value, Shape shape);

  void yield(Values values = {}) { create(OpKind::Yield, std::move(values), {}); }
  /// A new block, which `fill` writes through this builder, and which yields what that returns.
  BlockId region(const std::function<Values()>& fill);

  std::vector<Type> typesOf(const Values& values) const;
};

}  // namespace despina::ir
