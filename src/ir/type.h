#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "despina/dtype.h"

namespace despina::ir {

/// Sizes by axis, each at least 1 and not necessarily a power of two. A scalar has none.
using Shape = std::vector<int64_t>;

int64_t elementCount(const Shape& shape);

/// A scalar or a tile. Pointers are opaque: the operation that uses one says what it points to.
struct Type {
  DType dtype{};
  Shape shape;

  bool isScalar() const { return shape.empty(); }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elementCount() const { return ir::elementCount(shape); }
  Type with(DType other) const { return {other, shape}; }

  bool operator==(const Type&) const = default;
};

/// "[64, 32]"
std::string toString(const Shape& shape);
/// "i32", "fp16[64, 32]"
std::string toString(const Type& type);

}  // namespace despina::ir
