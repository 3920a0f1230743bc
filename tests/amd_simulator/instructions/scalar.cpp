// The scalar ALU. A `bool` source or result, or a result's flag, is SCC. Any other source that the text leaves out is
// the destination.

#include "instructions/operation.h"

namespace amdsim {
namespace {

template <typename Signature>
struct Scalarwise;

template <typename Result, typename... Sources>
struct Scalarwise<Result(Sources...)> {
  template <typename Function, bool kTestsResult>
  static void perform(Wave& wave, const std::vector<Operand>& operands) {
    const auto value = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      const auto source = [&](size_t index, Format format) {
        const size_t position = index + (std::is_same_v<Result, bool> ? 0 : 1);
        return format.bits == 1 ? wave.scc : wave.read(operands[position < operands.size() ? position : 0], format);
      };
      return Function()(static_cast<Sources>(source(kIndex, kFormat<Sources>))...);
    }(std::index_sequence_for<Sources...>());
    if constexpr (std::is_same_v<Result, bool>) {
      wave.scc = value;
    } else if constexpr (kFormat<Result>.isFlagged) {
      wave.write(operands[0], value.value);
      wave.scc = value.flag;
    } else {
      wave.write(operands[0], static_cast<Result>(value));
      if (kTestsResult) wave.scc = static_cast<Result>(value) != 0;
    }
  }
};

template <typename Signature, typename Function>
void addScalar(Opcodes& opcodes, const std::string& name, Function) {
  addSimple(opcodes, name, Scalarwise<Signature>::template perform<Function, false>);
}

/// Also sets SCC to whether the result is not zero.
template <typename Signature, typename Function>
void addTesting(Opcodes& opcodes, const std::string& name, Function) {
  addSimple(opcodes, name, Scalarwise<Signature>::template perform<Function, true>);
}

template <typename Function>
void addExecForm(Opcodes& opcodes, const std::string& name, Function) {
  addSimple(opcodes, "s_" + name + "_saveexec_b64", [](Wave& wave, const std::vector<Operand>& operands) {
    const u64 before = wave.exec();
    wave.setPair(kExec, Function()(wave.read(operands[1], kFormat<u64>), before));
    wave.write(operands[0], before);
    wave.scc = wave.exec() != 0;
  });
}

template <typename Function>
void addLogic(Opcodes& opcodes, const std::string& name, Function function) {
  addTesting<u32(u32, u32)>(opcodes, "s_" + name + "_b32", function);
  addTesting<u64(u64, u64)>(opcodes, "s_" + name + "_b64", function);
  addExecForm(opcodes, name, function);
}

/// M0 is added to the register of one operand. Out of range, hardware takes s0.
template <int kIndexed>
void moveRelative(Wave& wave, const std::vector<Operand>& given) {
  Operand operands[] = {given[0], given[1]};
  const u64 first = u64{operands[kIndexed].first} + wave.scalars[kM0];
  operands[kIndexed].first = first + operands[kIndexed].count <= kVcc ? first : 0;
  wave.write(operands[0], wave.read(operands[1], operands[0].count == 1 ? kFormat<u32> : kFormat<u64>));
}

template <typename T>
void addForWidth(Opcodes& opcodes, const std::string& width) {
  using Signed = std::make_signed_t<T>;
  constexpr u32 kBits = 8 * sizeof(T);
  addScalar<T(T)>(opcodes, "s_mov_b" + width, kIdentity);
  addSimple(opcodes, "s_movreld_b" + width, moveRelative<0>);
  addSimple(opcodes, "s_movrels_b" + width, moveRelative<1>);
  constexpr auto kSelect = [](T a, T b, bool scc) { return scc ? a : b; };
  addScalar<T(T, T, bool)>(opcodes, "s_cselect_b" + width, kSelect);
  addScalar<T(T, T, bool)>(opcodes, "s_cmov_b" + width, kSelect);
  addTesting<T(T)>(opcodes, "s_not_b" + width, std::bit_not());
  addScalar<T(T)>(opcodes, "s_brev_b" + width, kReverseBits);
  addTesting<u32(T)>(opcodes, "s_bcnt0_i32_b" + width, [](T a) { return std::popcount(~a); });
  addTesting<u32(T)>(opcodes, "s_bcnt1_i32_b" + width, [](T a) { return std::popcount(a); });
  addScalar<u32(T)>(opcodes, "s_ff0_i32_b" + width, [](T a) { return kFirstOne(~a); });
  addScalar<u32(T)>(opcodes, "s_ff1_i32_b" + width, kFirstOne);
  addScalar<u32(T)>(opcodes, "s_flbit_i32_b" + width, kLeadingZeros);
  addScalar<u32(Signed)>(opcodes, kBits == 32 ? "s_flbit_i32" : "s_flbit_i32_i64", kLeadingSigns);
  addScalar<T(u32, T)>(opcodes, "s_bitset0_b" + width, [](u32 bit, T a) { return a & ~(T{1} << bit % kBits); });
  addScalar<T(u32, T)>(opcodes, "s_bitset1_b" + width, [](u32 bit, T a) { return a | T{1} << bit % kBits; });
  addScalar<bool(T, u32)>(opcodes, "s_bitcmp0_b" + width, [](T a, u32 bit) { return !hasLane(a, bit % kBits); });
  addScalar<bool(T, u32)>(opcodes, "s_bitcmp1_b" + width, [](T a, u32 bit) { return hasLane(a, bit % kBits); });
  constexpr auto kShiftRight = [](auto a, u32 count) { return a >> count % kBits; };
  addTesting<T(T, u32)>(opcodes, "s_lshl_b" + width, [](T a, u32 count) { return a << count % kBits; });
  addTesting<T(T, u32)>(opcodes, "s_lshr_b" + width, kShiftRight);
  addTesting<T(Signed, u32)>(opcodes, "s_ashr_i" + width, kShiftRight);
  addScalar<T(u32, u32)>(opcodes, "s_bfm_b" + width,
                         [](u32 count, u32 first) { return ((T{1} << count % kBits) - 1) << first % kBits; });
  constexpr auto kExtract = [](auto a, u32 field) { return bitsFrom(a, field, bitField(field, 16, 7)); };
  addTesting<T(T, u32)>(opcodes, "s_bfe_u" + width, kExtract);
  addTesting<T(Signed, u32)>(opcodes, "s_bfe_i" + width, kExtract);
}

template <typename Function>
void addScalarComparison(Opcodes& opcodes, const std::string& name, Function) {
  constexpr auto kSigned = [](i32 a, i32 b) { return Function()(a, b); };
  constexpr auto kUnsigned = [](u64 a, u64 b) { return Function()(a, b); };
  addScalar<bool(i32, i32)>(opcodes, "s_cmp_" + name + "_i32", kSigned);
  addScalar<bool(i32, i16)>(opcodes, "s_cmpk_" + name + "_i32", kSigned);
  addScalar<bool(u32, u32)>(opcodes, "s_cmp_" + name + "_u32", kUnsigned);
  addScalar<bool(u32, u16)>(opcodes, "s_cmpk_" + name + "_u32", kUnsigned);
  addScalar<bool(u64, u64)>(opcodes, "s_cmp_" + name + "_u64", kUnsigned);
}

template <int kShift>
void addShiftedSum(Opcodes& opcodes) {
  addScalar<Flagged<u32>(u32, u32)>(opcodes, "s_lshl" + std::to_string(kShift) + "_add_u32",
                                    [](u64 a, u32 b) { return addWithCarry(a << kShift, b, false); });
}

Flagged<i32> withOverflow(i64 exact) { return {static_cast<i32>(exact), exact != static_cast<i32>(exact)}; }

void addScalarArithmetic(Opcodes& opcodes) {
  using Unsigned = Flagged<u32>(u32, u32);
  using Signed = Flagged<i32>(i32, i32);
  using WithCarry = Flagged<u32>(u32, u32, bool);
  addScalar<Unsigned>(opcodes, "s_add_u32", [](u32 a, u32 b) { return addWithCarry(a, b, false); });
  addScalar<Unsigned>(opcodes, "s_sub_u32", [](u32 a, u32 b) { return subtractWithBorrow(a, b, false); });
  addScalar<WithCarry>(opcodes, "s_addc_u32", [](u32 a, u32 b, bool c) { return addWithCarry(a, b, c); });
  addScalar<WithCarry>(opcodes, "s_subb_u32", [](u32 a, u32 b, bool c) { return subtractWithBorrow(a, b, c); });
  addScalar<Signed>(opcodes, "s_add_i32", [](i64 a, i64 b) { return withOverflow(a + b); });
  addScalar<Signed>(opcodes, "s_sub_i32", [](i64 a, i64 b) { return withOverflow(a - b); });
  addScalar<Flagged<i32>(i16, i32)>(opcodes, "s_addk_i32", [](i64 a, i64 b) { return withOverflow(a + b); });
  addShiftedSum<1>(opcodes);
  addShiftedSum<2>(opcodes);
  addShiftedSum<3>(opcodes);
  addShiftedSum<4>(opcodes);
  constexpr auto kLesser = [](auto a, auto b) { return Flagged<decltype(a)>{std::min(a, b), a < b}; };
  constexpr auto kGreater = [](auto a, auto b) { return Flagged<decltype(a)>{std::max(a, b), a >= b}; };
  addScalar<Signed>(opcodes, "s_min_i32", kLesser);
  addScalar<Unsigned>(opcodes, "s_min_u32", kLesser);
  addScalar<Signed>(opcodes, "s_max_i32", kGreater);
  addScalar<Unsigned>(opcodes, "s_max_u32", kGreater);
  addScalar<u32(u32, u32)>(opcodes, "s_mul_i32", std::multiplies());
  addScalar<u32(i16, u32)>(opcodes, "s_mulk_i32", std::multiplies<u32>());
  addScalar<u32(u32, u32)>(opcodes, "s_mul_hi_u32", [](u64 a, u64 b) { return a * b >> 32; });
  addScalar<u32(i32, i32)>(opcodes, "s_mul_hi_i32", [](i64 a, i64 b) { return a * b >> 32; });
  addTesting<u32(i32)>(opcodes, "s_abs_i32", [](i64 a) { return std::abs(a); });
  addTesting<u32(u32, u32)>(opcodes, "s_absdiff_i32", [](u32 a, u32 b) { return std::abs(i64{i32(a - b)}); });
}

}  // namespace

void addScalarOpcodes(Opcodes& opcodes) {
  addForWidth<u32>(opcodes, "32");
  addForWidth<u64>(opcodes, "64");
  addScalarArithmetic(opcodes);
  addLogic(opcodes, "and", std::bit_and());
  addLogic(opcodes, "or", std::bit_or());
  addLogic(opcodes, "xor", std::bit_xor());
  addLogic(opcodes, "xnor", kXnor);
  addLogic(opcodes, "nand", [](auto a, auto b) { return ~(a & b); });
  addLogic(opcodes, "nor", [](auto a, auto b) { return ~(a | b); });
  addLogic(opcodes, "andn2", [](auto a, auto b) { return a & ~b; });
  addLogic(opcodes, "orn2", [](auto a, auto b) { return a | ~b; });
  addExecForm(opcodes, "andn1", [](u64 a, u64 b) { return ~a & b; });
  addExecForm(opcodes, "orn1", [](u64 a, u64 b) { return ~a | b; });
  addScalarComparison(opcodes, "eq", std::equal_to());
  addScalarComparison(opcodes, "lg", std::not_equal_to());
  addScalarComparison(opcodes, "lt", std::less());
  addScalarComparison(opcodes, "le", std::less_equal());
  addScalarComparison(opcodes, "gt", std::greater());
  addScalarComparison(opcodes, "ge", std::greater_equal());
  addScalar<i32(i16)>(opcodes, "s_movk_i32", kIdentity);
  addScalar<i32(i16, i32, bool)>(opcodes, "s_cmovk_i32", [](i32 a, i32 b, bool scc) { return scc ? a : b; });
  addScalar<i32(i16)>(opcodes, "s_sext_i32_i16", kIdentity);
  addScalar<i32(int8_t)>(opcodes, "s_sext_i32_i8", kIdentity);
  addScalar<u32(u32, u32)>(opcodes, "s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
  addScalar<u32(u32, u32)>(opcodes, "s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | b >> 16 << 16; });
  addScalar<u32(u32, u32)>(opcodes, "s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | b >> 16 << 16; });
}

}  // namespace amdsim
