#include "ir/type.h"

#include "support/format.h"

namespace despina::ir {

int64_t elementCount(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

std::string toString(const Shape& shape) { return "[" + join(shape, ", ") + "]"; }

std::string toString(const Type& type) {
  return std::string(despina::toString(type.dtype)) + (type.isScalar() ? "" : toString(type.shape));
}

}  // namespace despina::ir
