#pragma once

#include <cstdint>

namespace despina::ir {

/// What the launch knows about one argument and the compiler may rely on. The default knows nothing.
/// Facts are part of the specialisation key, so they are coarse: new sizes should rarely recompile.
struct Facts {
  /// A power of two, at most 16, that divides the integer or the address.
  uint8_t divisor = 1;
  bool isOne = false;
  bool isNonNegative = false;
  /// Pointers in different non-zero groups reach disjoint memory. Group 0 may overlap anything.
  uint8_t overlapGroup = 0;

  bool operator==(const Facts&) const = default;
};

}  // namespace despina::ir
