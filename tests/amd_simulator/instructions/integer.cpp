// The vector ALU's operations on integers and bits.

#include "instructions/operation.h"

namespace amdsim {
namespace {

constexpr auto kExactSum = [](i64 a, i64 b) { return a + b; };
constexpr auto kExactDifference = [](i64 a, i64 b) { return a - b; };
constexpr auto kShiftLeftBy = [](u32 count, auto a) { return a << (count % (8 * sizeof a)); };
constexpr auto kShiftRightBy = [](u32 count, auto a) { return a >> (count % (8 * sizeof a)); };

template <typename T>
void addForInteger(Operations& operations, std::string_view suffix) {
  if constexpr (sizeof(T) < 8) {
    operations.addSaturating<T(T, T)>("v_add", kExactSum, suffix);
    operations.addSaturating<T(T, T)>("v_sub", kExactDifference, suffix);
    operations.add<T(T, T)>("v_min", kMinimum, suffix);
    operations.add<T(T, T)>("v_max", kMaximum, suffix);
    operations.add<T(T, T, T)>("v_min3", [](T a, T b, T c) { return std::min(std::min(a, b), c); }, suffix);
    operations.add<T(T, T, T)>("v_max3", [](T a, T b, T c) { return std::max(std::max(a, b), c); }, suffix);
    operations.add<T(T, T, T)>(
        "v_med3", [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); }, suffix);
  }
  static constexpr const char* kPredicates[] = {"f", "lt", "eq", "le", "gt", "ne", "ge", "t"};
  operations.addComparisons<T>(kPredicates, suffix);
}

template <typename T>
i64 product24(T a, T b) {
  return i64{bitsFrom(a, 0, 24)} * bitsFrom(b, 0, 24);
}

void addSumsAndProducts(Operations& ops) {
  constexpr auto kReversed = [](i64 a, i64 b) { return b - a; };
  constexpr auto kMultiplyAdd = [](i64 a, i64 b, i64 c) { return (a * b) + c; };
  constexpr auto kProduct24 = [](auto a, auto b) { return product24(a, b); };
  constexpr auto kHigh24 = [](auto a, auto b) { return product24(a, b) >> 32; };
  constexpr auto kMultiplyAdd24 = [](auto a, auto b, auto c) { return product24(a, b) + c; };
  ops.addSaturating<u32(u32, u32)>("v_subrev_u32", kReversed);
  ops.addSaturating<u16(u16, u16)>("v_subrev_u16", kReversed);
  ops.add<Flagged<u32>(u32, u32)>("v_add_co_u32", [](u32 a, u32 b) { return addWithCarry(a, b, false); });
  ops.add<Flagged<u32>(u32, u32)>("v_sub_co_u32", [](u32 a, u32 b) { return subtractWithBorrow(a, b, false); });
  ops.add<Flagged<u32>(u32, u32)>("v_subrev_co_u32", [](u32 a, u32 b) { return subtractWithBorrow(b, a, false); });
  using WithCarry = Flagged<u32>(u32, u32, bool);
  ops.add<WithCarry>("v_addc_co_u32", [](u32 a, u32 b, bool c) { return addWithCarry(a, b, c); });
  ops.add<WithCarry>("v_subb_co_u32", [](u32 a, u32 b, bool c) { return subtractWithBorrow(a, b, c); });
  ops.add<WithCarry>("v_subbrev_co_u32", [](u32 a, u32 b, bool c) { return subtractWithBorrow(b, a, c); });
  ops.add<u32(u32, u32, u32)>("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  ops.add<u32(u32, u32, u32)>("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  ops.add<u32(u32, u32, u32)>("v_lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
  ops.add<u32(u32, u32, u32)>("v_add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
  ops.add<u64(u64, u32, u64)>("v_lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << b % 8) + c; });
  ops.addSaturating<u32(u32, u32, u32)>("v_sad_u32", [](i64 a, i64 b, i64 c) { return std::abs(a - b) + c; });

  ops.add<u16(u16, u16)>("v_mul_lo_u16", std::multiplies<u32>());
  ops.add<u32(u32, u32)>("v_mul_lo_u32", std::multiplies<u32>());
  ops.add<u32(u32, u32)>("v_mul_hi_u32", [](u64 a, u64 b) { return a * b >> 32; });
  ops.add<i32(i32, i32)>("v_mul_hi_i32", [](i64 a, i64 b) { return a * b >> 32; });
  ops.addSaturating<u32(u32, u32)>("v_mul_u32_u24", kProduct24);
  ops.addSaturating<i32(i32, i32)>("v_mul_i32_i24", kProduct24);
  ops.add<u32(u32, u32)>("v_mul_hi_u32_u24", kHigh24);
  ops.add<i32(i32, i32)>("v_mul_hi_i32_i24", kHigh24);
  ops.addSaturating<u32(u32, u32, u32)>("v_mad_u32_u24", kMultiplyAdd24);
  ops.addSaturating<i32(i32, i32, i32)>("v_mad_i32_i24", kMultiplyAdd24);
  ops.addSaturating<u16(u16, u16, u16)>("v_mad_u16", kMultiplyAdd);
  ops.addSaturating<i16(i16, i16, i16)>("v_mad_i16", kMultiplyAdd);
  ops.addSaturating<u16(u16, u16, u16)>("v_mad_legacy_u16", kMultiplyAdd);
  ops.addSaturating<i16(i16, i16, i16)>("v_mad_legacy_i16", kMultiplyAdd);
  ops.addSaturating<u32(u16, u16, u32)>("v_mad_u32_u16", kMultiplyAdd);
  ops.addSaturating<i32(i16, i16, i32)>("v_mad_i32_i16", kMultiplyAdd);
  constexpr auto kWideMultiplyAdd = [](auto a, auto b, auto c) {
    const __int128_t exact = (__int128_t{a} * b) + c;
    return Flagged<u64>{static_cast<u64>(exact), (exact >> 64 & 1) != 0};
  };
  ops.add<Flagged<u64>(u32, u32, u64)>("v_mad_u64_u32", kWideMultiplyAdd);
  ops.add<Flagged<u64>(i32, i32, i64)>("v_mad_i64_i32", kWideMultiplyAdd);
}

template <typename T, int kBits>
void addIntegerDot(Operations& operations, std::initializer_list<const char*> names) {
  const auto dot = [](T a, T b, i64 sum) {
    for (int first = 0; first < 32; first += kBits) sum += i64{bitsFrom(a, first, kBits)} * bitsFrom(b, first, kBits);
    return sum;
  };
  for (const char* name : names) operations.addSaturating<T(T, T, T)>(name, dot);
}

u32 permuteBytes(u32 high, u32 low, u32 selectors) {
  const u64 bytes = u64{high} << 32 | low;
  u32 result = 0;
  for (int first = 0; first < 32; first += 8) {
    const u32 selector = bitField(selectors, first, 8);
    u32 byte = selector == 12 ? 0 : 0xff;
    if (selector < 12)
      byte = selector < 8 ? bitField(bytes, 8 * selector, 8) : 0xff * bitField(bytes, (16 * (selector - 8)) + 15, 1);
    result |= byte << first;
  }
  return result;
}

void addBitOperations(Operations& ops) {
  for (const char* name : {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"}) {
    ops.add<u32(u32)>(name, kIdentity);
  }
  ops.add<u64(u64)>("v_mov_b64", kIdentity);
  ops.add<u32(u32, u32, bool)>("v_cndmask_b32", [](u32 a, u32 b, bool takesB) { return takesB ? b : a; });
  ops.add<u32(u32)>("v_not_b32", std::bit_not());
  ops.add<u32(u32, u32)>("v_and_b32", std::bit_and());
  ops.add<u32(u32, u32)>("v_or_b32", std::bit_or());
  ops.add<u32(u32, u32)>("v_xor_b32", std::bit_xor());
  ops.add<u32(u32, u32)>("v_xnor_b32", kXnor);
  ops.add<u16(u16, u16)>("v_lshlrev_b16", kShiftLeftBy);
  ops.add<u32(u32, u32)>("v_lshlrev_b32", kShiftLeftBy);
  ops.add<u64(u32, u64)>("v_lshlrev_b64", kShiftLeftBy);
  ops.add<u16(u16, u16)>("v_lshrrev_b16", kShiftRightBy);
  ops.add<u32(u32, u32)>("v_lshrrev_b32", kShiftRightBy);
  ops.add<u64(u32, u64)>("v_lshrrev_b64", kShiftRightBy);
  ops.add<i16(u16, i16)>("v_ashrrev_i16", kShiftRightBy);
  ops.add<i32(u32, i32)>("v_ashrrev_i32", kShiftRightBy);
  ops.add<i64(u32, i64)>("v_ashrrev_i64", kShiftRightBy);
  ops.add<u32(u32)>("v_bfrev_b32", kReverseBits);
  ops.add<u32(u32)>("v_ffbl_b32", kFirstOne);
  ops.add<u32(u32)>("v_ffbh_u32", kLeadingZeros);
  ops.add<u32(i32)>("v_ffbh_i32", kLeadingSigns);
  ops.add<u32(u32, u32)>("v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  ops.add<u32(u32, u32)>("v_bfm_b32", [](u32 count, u32 first) { return ((1U << count % 32) - 1) << first % 32; });
  constexpr auto kExtract = [](auto a, u32 first, u32 count) { return bitsFrom(a, first, count % 32); };
  using Ternary = u32(u32, u32, u32);
  ops.add<Ternary>("v_bfe_u32", kExtract);
  ops.add<i32(i32, u32, u32)>("v_bfe_i32", kExtract);
  ops.add<Ternary>("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  ops.add<Ternary>("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  ops.add<Ternary>("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  ops.add<Ternary>("v_lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
  ops.add<Ternary>("v_alignbit_b32", [](u64 a, u32 b, u32 c) { return (a << 32 | b) >> c % 32; });
  ops.add<Ternary>("v_alignbyte_b32", [](u64 a, u32 b, u32 c) { return (a << 32 | b) >> 8 * (c % 4); });
  ops.add<Ternary>("v_perm_b32", [](u32 a, u32 b, u32 c) { return permuteBytes(a, b, c); });
}

}  // namespace

void addIntegerOperations(Operations& operations) {
  addForInteger<u16>(operations, "_u16");
  addForInteger<i16>(operations, "_i16");
  addForInteger<u32>(operations, "_u32");
  addForInteger<i32>(operations, "_i32");
  addForInteger<u64>(operations, "_u64");
  addForInteger<i64>(operations, "_i64");
  addSumsAndProducts(operations);
  addBitOperations(operations);
  addIntegerDot<i32, 16>(operations, {"v_dot2_i32_i16", "v_dot2c_i32_i16"});
  addIntegerDot<i32, 8>(operations, {"v_dot4_i32_i8", "v_dot4c_i32_i8"});
  addIntegerDot<i32, 4>(operations, {"v_dot8_i32_i4", "v_dot8c_i32_i4"});
  addIntegerDot<u32, 16>(operations, {"v_dot2_u32_u16"});
  addIntegerDot<u32, 8>(operations, {"v_dot4_u32_u8"});
  addIntegerDot<u32, 4>(operations, {"v_dot8_u32_u4"});
}

}  // namespace amdsim
