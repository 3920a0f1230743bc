#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sim {

enum class Kind : uint8_t { Bits, Unsigned, Signed, Predicate, E4M3, E5M2, F16, BF16, TF32, F32, F64 };
enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

/// A PTX type: `count` packed elements of `bits` each.
struct Type {
  Kind kind = Kind::Bits;
  uint8_t bits = 32;
  uint8_t count = 1;

  bool isFloat() const { return kind >= Kind::E4M3; }
  bool isSigned() const { return kind == Kind::Signed; }
  int bytes() const { return bits * count / 8; }
};

inline constexpr Type kF32{Kind::F32, 32};

std::optional<Type> parseType(std::string_view name);

inline uint64_t lowBits(uint64_t value, int bits) { return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1); }

/// Registers keep junk above their width, so every reader extends the part that it wants.
inline uint64_t extend(uint64_t value, Type type) {
  const int spare = 64 - (type.bits * type.count);
  return type.isSigned() ? static_cast<int64_t>(value << spare) >> spare : value << spare >> spare;
}

double decodeNarrowFloat(uint64_t bits, Kind kind);
uint64_t encodeFloat(double value, Kind kind, Rounding rounding = Rounding::Nearest, bool saturate = false);

inline double decodeFloat(uint64_t bits, Kind kind) {
  if (kind == Kind::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (kind == Kind::F64) return std::bit_cast<double>(bits);
  return decodeNarrowFloat(bits, kind);
}

/// A subnormal becomes a zero of the same sign.
double flushed(double value, Kind kind);

/// Makes the host's arithmetic round this way while it lives.
class RoundingScope {
 public:
  explicit RoundingScope(Rounding rounding);
  ~RoundingScope();
  RoundingScope(const RoundingScope&) = delete;
  RoundingScope& operator=(const RoundingScope&) = delete;

 private:
  bool changed_;
};

}  // namespace sim
