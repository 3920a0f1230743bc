#include "frontend/integer.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "despina/error.h"
#include "frontend/limits.h"
#include "support/format.h"

namespace despina::frontend {
namespace {

using Wide = unsigned __int128;

void requireBits(int64_t bits) {
  if (bits <= kMaxIntegerBits) return;
  throw Error("integer-limit",
              format("this compile-time integer is larger than the limit of {} bits", kMaxIntegerBits));
}

}  // namespace

Integer::Integer(int64_t value) {
  words_.fill(value < 0 ? ~uint64_t{0} : 0);
  words_.front() = value;
}

Integer Integer::fromUnsigned(uint64_t value) {
  Integer result;
  result.words_.front() = value;
  return result;
}

Integer Integer::fromDouble(double value) {
  const int spare = std::abs(value) < 0x1p62 ? 0 : std::ilogb(value) - 61;
  return Integer(static_cast<int64_t>(std::ldexp(value, -spare))) << spare;
}

std::optional<Integer> Integer::parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const int letter = text.size() > 2 && text[0] == '0' ? std::tolower(text[1]) : 0;
  const size_t base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  if (base != 10) text.remove_prefix(2);
  if (text.empty()) return std::nullopt;
  Integer result;
  for (const char c : text) {
    const size_t digit = std::string_view("0123456789abcdef").find(static_cast<char>(std::tolower(c)));
    if (digit >= base) return std::nullopt;
    result = result * static_cast<int64_t>(base) + static_cast<int64_t>(digit);
  }
  return negative ? -result : result;
}

int Integer::bitLength() const {
  if (isNegative()) return magnitude().bitLength();
  int top = kWords - 1;
  while (top > 0 && words_[top] == 0) --top;
  return 64 * top + static_cast<int>(std::bit_width(words_[top]));
}

double Integer::toDouble() const {
  return fitsInt64() ? static_cast<double>(wrapped()) : std::strtod(toString().c_str(), nullptr);
}

std::string Integer::toString() const {
  if (fitsInt64()) return std::to_string(wrapped());
  const auto [high, low] = magnitude().divide(1'000'000'000);
  return format("{}{}{:09}", isNegative() ? "-" : "", high.toString(), low.wrapped());
}

Integer Integer::operator~() const {
  Integer result = *this;
  for (uint64_t& word : result.words_) word = ~word;
  return result;
}

Integer Integer::operator+(const Integer& other) const {
  Integer sum;
  Wide carry = 0;
  for (int i = 0; i < kWords; ++i, carry >>= 64) {
    carry += Wide{words_[i]} + other.words_[i];
    sum.words_[i] = static_cast<uint64_t>(carry);
  }
  requireBits((sum.isNegative() ? ~sum : sum).bitLength());
  return sum;
}

Integer Integer::operator*(const Integer& other) const {
  requireBits(bitLength() + other.bitLength() - 1);
  Integer product;
  for (int i = 0; i < kWords; ++i) {
    Wide carry = 0;
    for (int j = 0; i + j < kWords; ++j, carry >>= 64) {
      carry += Wide{words_[i]} * other.words_[j] + product.words_[i + j];
      product.words_[i + j] = static_cast<uint64_t>(carry);
    }
  }
  requireBits(product.bitLength());
  return product;
}

Integer Integer::operator&(const Integer& other) const {
  Integer result = *this;
  for (int i = 0; i < kWords; ++i) result.words_[i] &= other.words_[i];
  return result;
}

uint64_t Integer::word(int64_t index) const {
  if (index >= kWords) return isNegative() ? ~uint64_t{0} : 0;
  return index < 0 ? 0 : words_[index];
}

uint64_t Integer::window(int64_t position) const {
  return static_cast<uint64_t>(((Wide{word((position >> 6) + 1)} << 64) | word(position >> 6)) >> (position & 63));
}

Integer Integer::operator<<(int64_t count) const {
  count = std::min(count, 64 * kWords);
  if (*this != 0) requireBits(bitLength() + count);
  Integer result;
  for (int64_t i = 0; i < kWords; ++i) result.words_[i] = window(64 * i - count);
  return result;
}

Integer Integer::operator>>(int64_t count) const {
  Integer result;
  for (int64_t i = 0; i < kWords; ++i) result.words_[i] = window(64 * i + std::min(count, 64 * kWords));
  return result;
}

std::pair<Integer, Integer> Integer::divide(const Integer& divisor) const {
  Integer quotient;
  Integer remainder = magnitude();
  const Integer step = divisor.magnitude();
  if (remainder.fitsInt64() && step.fitsInt64()) {
    quotient = remainder.wrapped() / step.wrapped();
    remainder = remainder.wrapped() % step.wrapped();
  }
  for (int shift = remainder.bitLength() - step.bitLength(); shift >= 0; --shift) {
    if (remainder < step << shift) continue;
    remainder = remainder - (step << shift);
    quotient = quotient + (Integer(1) << shift);
  }
  if (isNegative()) remainder = -remainder;
  if (isNegative() == divisor.isNegative()) return {quotient, remainder};
  if (remainder == 0) return {-quotient, remainder};
  return {-quotient - 1, remainder + divisor};
}

std::strong_ordering Integer::operator<=>(const Integer& other) const {
  if (isNegative() != other.isNegative()) return other.isNegative() <=> isNegative();
  int top = kWords - 1;
  while (top > 0 && words_[top] == other.words_[top]) --top;
  return words_[top] <=> other.words_[top];
}

}  // namespace despina::frontend
