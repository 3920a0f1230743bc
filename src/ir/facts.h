#pragma once

#include <cstdint>

namespace despina::ir {

/// Just below 2^31, so that a tile which reaches past a moderate index is still within int32.
inline constexpr int64_t kModerateLimit = (int64_t{1} << 31) - (int64_t{1} << 24);
/// How far from a moderate index the lanes of its tile, and the constants added to it, may lie.
inline constexpr int64_t kModerateHeadroom = (int64_t{1} << 31) - kModerateLimit;

/// What the launch knows about one argument and the compiler may rely on. The default knows nothing.
/// Facts are part of the specialisation key, so they are coarse: new sizes should rarely recompile.
struct Facts {
  /// A power of two, at most 16, that divides the integer or the address.
  uint8_t divisor = 1;
  bool isOne = false;
  bool isNonNegative = false;
  /// Pointers in different non-zero groups reach disjoint memory. Group 0 may overlap anything.
  uint8_t overlapGroup = 0;
  /// The memory that a pointer reaches is less than kModerateLimit units of this many bytes. 0 if it is larger, or of
  /// unknown size.
  uint8_t spanUnit = 0;
  /// The integer lies strictly between -kModerateLimit and kModerateLimit.
  bool isModerate = false;
  /// The integer is known to lie near a limit of its type, as a bound that means "no limit" does.
  bool isExtreme = false;

  bool operator==(const Facts&) const = default;
};

}  // namespace despina::ir
