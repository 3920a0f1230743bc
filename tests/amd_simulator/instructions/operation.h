#pragma once

// What the vector ALU computes in one lane, apart from where the operands come from and what modifies them.
//
//     operations.add<f32(f32, i32)>("v_ldexp_f32", [](f32 a, i32 b) { return std::ldexp(a, b); });
//
// A `bool` source is the lane's bit of a mask. A last source that the text leaves out is VCC if it is a `bool`, and
// otherwise the destination.

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "wave.h"

namespace amdsim {

struct Words {
  const u32* low;
  const u32* high;
};

struct Results {
  Lanes low, high, flags;
};

/// Of the wave whose instruction is being computed.
inline thread_local bool isInIeeeMode = true;

/// Computes all 64 lanes, active or not, so no operation may trap on garbage.
using LaneLoop = void (*)(const Words* sources, Results& results);

/// How two values compare: one of these bits.
enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

inline constexpr auto kRelate = [](auto a, auto b) {
  return a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
};

struct Operation {
  Format result;
  std::vector<Format> sources;
  LaneLoop loop;
  LaneLoop saturatingLoop = nullptr;  ///< for an integer's `clamp`
  std::optional<u32> accepted;        ///< for a comparison, which is true if the result has any of these bits
};

template <typename T>
T saturated(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

template <typename Signature>
struct Lanewise;

template <typename Result, typename... Sources>
struct Lanewise<Result(Sources...)> {
  template <typename T>
  static auto load(Words words, int lane) {
    return fromBits<T>(sizeof(T) == 8 ? words.low[lane] | u64{words.high[lane]} << 32 : words.low[lane]);
  }

  template <typename T>
  static void store(Results& results, int lane, auto value) {
    if constexpr (kFormat<T>.isFlagged) {
      results.flags[lane] = value.flag;
      store<decltype(T::value)>(results, lane, value.value);
    } else {
      const u64 bits = toBits<T>(value);
      results.low[lane] = bits;
      if constexpr (sizeof(T) == 8) results.high[lane] = bits >> 32;
    }
  }

  template <typename Function, bool kSaturates, size_t... kIndex>
  static void loop(const Words* sources, Results& __restrict results) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto value = Function()(load<Sources>(sources[kIndex], lane)...);
      if constexpr (kSaturates) {
        store<Result>(results, lane, saturated<Result>(value));
      } else {
        store<Result>(results, lane, value);
      }
    }
  }

  template <typename Function, bool kSaturates, size_t... kIndex>
  static constexpr LaneLoop loopOver(std::index_sequence<kIndex...>) {
    return loop<Function, kSaturates, kIndex...>;
  }

  template <typename Function, bool kSaturates = false>
  static constexpr LaneLoop kLoop = loopOver<Function, kSaturates>(std::index_sequence_for<Sources...>());
  static constexpr Format kFormats[] = {kFormat<Result>, kFormat<Sources>...};
};

class Operations {
 public:
  template <typename Signature, typename Function>
  Operation& add(std::string_view name, Function, std::string_view suffix = "") {
    return insert(name, suffix, Lanewise<Signature>::kFormats, Lanewise<Signature>::template kLoop<Function>);
  }

  /// The function gives the exact result, as an i64.
  template <typename Signature, typename Function>
  void addSaturating(std::string_view name, Function function, std::string_view suffix = "") {
    add<Signature>(name, function, suffix).saturatingLoop = Lanewise<Signature>::template kLoop<Function, true>;
  }

  /// `predicates` are in the order of the sets of relations that they accept.
  template <typename T>
  void addComparisons(std::span<const char* const> predicates, std::string_view suffix) {
    for (u32 relations = 0; relations < predicates.size(); ++relations) {
      add<u32(T, T)>(std::string("v_cmp_") + predicates[relations], kRelate, suffix).accepted = relations;
    }
  }

  std::map<std::string, Operation> byName;

 private:
  Operation& insert(std::string_view name, std::string_view suffix, std::span<const Format> formats, LaneLoop loop);
};

void addIntegerOperations(Operations& operations);
void addFloatOperations(Operations& operations);
void addConversions(Operations& operations);

// Shared by the scalar ALU.

template <typename T>
T bitsFrom(T value, u32 first, u32 count) {
  constexpr u32 kBits = 8 * sizeof(T);
  const T shifted = value >> (first % kBits);
  if (count == 0 || count >= kBits) return count == 0 ? 0 : shifted;
  return static_cast<T>(static_cast<std::make_unsigned_t<T>>(shifted) << (kBits - count)) >> (kBits - count);
}

inline constexpr auto kIdentity = [](auto a) { return a; };
inline constexpr auto kMinimum = [](auto a, auto b) { return std::min(a, b); };
inline constexpr auto kMaximum = [](auto a, auto b) { return std::max(a, b); };
inline constexpr auto kXnor = [](auto a, auto b) { return ~(a ^ b); };
inline constexpr auto kFirstOne = [](auto a) { return a == 0 ? -1 : std::countr_zero(a); };
inline constexpr auto kLeadingZeros = [](auto a) { return a == 0 ? -1 : std::countl_zero(a); };
inline constexpr auto kLeadingSigns = [](auto a) {
  return kLeadingZeros(static_cast<std::make_unsigned_t<decltype(a)>>(a < 0 ? ~a : a));
};
inline constexpr auto kReverseBits = [](auto a) {
  decltype(a) reversed = 0;
  for (size_t bit = 0; bit < 8 * sizeof a; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
};

inline Flagged<u32> addWithCarry(u64 a, u64 b, bool carry) { return {u32(a + b + carry), a + b + carry > UINT32_MAX}; }
inline Flagged<u32> subtractWithBorrow(u64 a, u64 b, bool borrow) { return {u32(a - b - borrow), b + borrow > a}; }

}  // namespace amdsim
