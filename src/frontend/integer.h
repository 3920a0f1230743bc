#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace despina::frontend {

/// A compile-time integer with Python's arithmetic. A result of more than kMaxIntegerBits throws Error.
class Integer {
 public:
  Integer(int64_t value = 0);  // NOLINT(google-explicit-constructor)
  static Integer fromUnsigned(uint64_t value);
  /// Truncates a finite number.
  static Integer fromDouble(double value);
  /// Digits with an optional sign and base prefix.
  static std::optional<Integer> parse(std::string_view text);

  bool isNegative() const { return static_cast<int64_t>(words_.back()) < 0; }
  /// The low bits, in two's complement.
  int64_t wrapped() const { return static_cast<int64_t>(words_.front()); }
  bool fitsInt64() const { return *this == wrapped(); }
  /// Of the magnitude.
  int bitLength() const;
  double toDouble() const;
  std::string toString() const;

  Integer operator~() const;
  Integer operator-() const { return ~*this + 1; }
  Integer operator+(const Integer& other) const;
  Integer operator-(const Integer& other) const { return *this + -other; }
  Integer operator*(const Integer& other) const;
  Integer operator&(const Integer& other) const;
  Integer operator|(const Integer& other) const { return ~(~*this & ~other); }
  Integer operator^(const Integer& other) const { return (*this | other) & ~(*this & other); }
  Integer operator<<(int64_t count) const;
  Integer operator>>(int64_t count) const;
  /// The quotient rounded down, and the remainder. The divisor is not zero.
  std::pair<Integer, Integer> divide(const Integer& divisor) const;

  bool operator==(const Integer&) const = default;
  std::strong_ordering operator<=>(const Integer& other) const;

 private:
  static constexpr int64_t kWords = 4;

  Integer magnitude() const { return isNegative() ? -*this : *this; }
  /// Any word, with zeros below the first and the sign above the last.
  uint64_t word(int64_t index) const;
  /// The 64 bits from `position` up.
  uint64_t window(int64_t position) const;

  std::array<uint64_t, kWords> words_;  ///< two's complement, the lowest first
};

}  // namespace despina::frontend
