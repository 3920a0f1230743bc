#pragma once

#include <cstdint>
#include <limits>

#include "despina/dtype.h"

namespace despina::analysis {

/// The integers from `low` to `high`, both included. The default, and the result of any overflow, is every i64.
struct Range {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  /// All that the type holds. u64 and pointers are read as i64 here.
  static Range of(DType type);

  bool fits(DType type) const;
  bool isNonNegative() const { return low >= 0; }
  bool isWithin(int64_t bound) const { return -bound <= low && high <= bound; }

  bool operator==(const Range&) const = default;
};

Range operator+(Range left, Range right);
Range operator*(Range left, Range right);
/// The smallest range that holds both.
Range operator|(Range left, Range right);
/// What both hold. If that is nothing, the value is never computed, and any answer will do.
Range operator&(Range left, Range right);

}  // namespace despina::analysis
