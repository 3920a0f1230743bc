#include "analysis/range.h"

#include <algorithm>

namespace despina::analysis {

Range Range::of(DType type) {
  const int width = bitWidth(type);
  if (width == 64) return {};
  const int64_t count = int64_t{1} << width;
  return isSigned(type) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

bool Range::fits(DType type) const { return low >= of(type).low && high <= of(type).high; }

Range operator+(Range left, Range right) {
  Range sum;
  const bool overflows =
      __builtin_add_overflow(left.low, right.low, &sum.low) || __builtin_add_overflow(left.high, right.high, &sum.high);
  return overflows ? Range{} : sum;
}

Range operator*(Range left, Range right) {
  Range product{Range{}.high, Range{}.low};
  for (const int64_t a : {left.low, left.high}) {
    for (const int64_t b : {right.low, right.high}) {
      int64_t corner = 0;
      if (__builtin_mul_overflow(a, b, &corner)) return {};
      product = product | Range{corner, corner};
    }
  }
  return product;
}

Range operator|(Range left, Range right) { return {std::min(left.low, right.low), std::max(left.high, right.high)}; }

Range operator&(Range left, Range right) {
  const Range both{std::max(left.low, right.low), std::min(left.high, right.high)};
  return both.low <= both.high ? both : left;
}

}  // namespace despina::analysis
