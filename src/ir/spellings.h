#pragma once

#include <array>
#include <string_view>

#include "ir/op.h"

// What the printer and the reader must agree on.

namespace despina::ir {

/// The spellings of an attribute's enumerators, in their order.
constexpr auto spellingsOf(Rounding) { return std::array{"nearest_even", "toward_zero", "down", "up"}; }
constexpr auto spellingsOf(Precision) { return std::array{"ieee", "tf32", "tf32x3"}; }
constexpr auto spellingsOf(AtomicKind) { return std::array{"add", "min", "max", "and", "or", "xor", "exchange"}; }
constexpr auto spellingsOf(Ordering) { return std::array{"acquire_release", "acquire", "release", "relaxed"}; }
constexpr auto spellingsOf(Scope) { return std::array{"device", "program", "system"}; }
constexpr auto spellingsOf(Eviction) { return std::array{"normal", "first", "last"}; }
constexpr auto spellingsOf(CacheMode) {
  return std::array{"default", "all", "global", "streaming", "uncached", "write_back", "write_through"};
}

/// Names and numbers are runs of these. Any byte of a character beyond ASCII counts.
constexpr bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || (c & 0x80) != 0 ||
         std::string_view("_.+-").find(c) != std::string_view::npos;
}

}  // namespace despina::ir
