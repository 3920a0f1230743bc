#pragma once

// The types of operands, and their bits.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace amdsim {

// Named as in the mnemonics. An opcode sees an f16 as a double, and what it returns is rounded once.
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;
enum class f16 : uint16_t {};  // NOLINT(readability-identifier-naming)
// Halves that an opcode sees as bits.
enum class HalfBits : uint16_t {};
enum class HalfPair : uint32_t {};  // NOLINT(performance-enum-size)

/// A result with a second, one-bit result: a carry, or SCC.
template <typename T>
struct Flagged {
  T value;
  bool flag;
};

struct Format {
  uint8_t bits;  ///< 1 for a bit of a mask of lanes, or SCC
  bool isFloat = false;
  bool isSigned = false;
  bool isFlagged = false;
  bool holdsHalves = false;  ///< so an inline float is a half
};

template <typename T>
inline constexpr Format kFormat{8 * sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>};
template <>
inline constexpr Format kFormat<f16>{.bits = 16, .isFloat = true, .holdsHalves = true};
template <>
inline constexpr Format kFormat<HalfBits>{.bits = 16, .holdsHalves = true};
template <>
inline constexpr Format kFormat<HalfPair>{.bits = 32, .holdsHalves = true};
template <>
inline constexpr Format kFormat<bool>{1};
template <typename T>
inline constexpr Format kFormat<Flagged<T>>{kFormat<T>.bits, kFormat<T>.isFloat, kFormat<T>.isSigned, true};

inline float decodeHalf(u32 bits) {
  const u32 magnitude = bits & 0x7fff;
  const u32 normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224 : 112) << 23);
  const u32 subnormal = std::bit_cast<u32>(static_cast<float>(static_cast<i32>(magnitude)) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
}

/// While it lives, the host rounds as a wave's MODE register says: to nearest, up, down or toward zero. With
/// `saturates`, the bit FP16_OVFL, a finite value that is too large for 16 or 8 bits becomes the largest that fits.
class RoundingScope {
 public:
  RoundingScope(u32 direction, bool saturates);
  ~RoundingScope();
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;

 private:
  u32 direction_;
};

/// Rounds as the host now does.
u32 encodeHalf(double value);

/// The two 8-bit floats have no infinity and no negative zero, whose bits mean NaN.
enum class Float8 : uint8_t { E4M3 = 3, E5M2 = 2 };
float decodeFloat8(u32 bits, Float8 format);
/// Infinity becomes NaN, as does what is too large, unless it saturates.
u32 encodeFloat8(float value, Float8 format);

template <typename T>
auto fromBits(u64 bits) {
  if constexpr (std::is_same_v<T, f16>) {
    return static_cast<double>(decodeHalf(bits));
  } else if constexpr (std::is_same_v<T, f32>) {
    return std::bit_cast<f32>(static_cast<u32>(bits));
  } else if constexpr (std::is_same_v<T, f64>) {
    return std::bit_cast<f64>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

/// Converts `value` to a T, and gives its bits with zeros above them.
template <typename T>
u64 toBits(auto value) {
  if constexpr (std::is_same_v<T, f16>) {
    return encodeHalf(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<std::conditional_t<sizeof(T) == 4, u32, u64>>(static_cast<T>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    return static_cast<bool>(value);
  } else {
    return static_cast<std::make_unsigned_t<T>>(value);
  }
}

}  // namespace amdsim
